module {
  tfg.graph #tf_type.version<producer = 1, min_consumer = 0> {
    %Placeholder, %ctl = Placeholder name("x") {dtype = f32, shape = #tf_type.shape<?x2>} : () -> (tensor<?x2xf32>)
    %Merge:2, %ctl_0 = Merge(%Placeholder, %NextIteration) [%ctl] device("/CPU:0") assigned_device("/job:a") name("merge") {N = 2 : i64, T = f32} : (tensor<?x2xf32>, tensor<*xf32>) -> (tensor<*xf32>, tensor<i32>)
    %NextIteration, %ctl_1 = NextIteration(%Merge#0) name("next") {T = f32} : (tensor<*xf32>) -> (tensor<*xf32>)
    %Const, %ctl_2 = Const name("k") {dtype = f32, value = dense<[0.00999999977, 2.000000e+00]> : tensor<2xf32>} : () -> (tensor<2xf32>)
    %Const_3, %ctl_4 = Const name("l") {dtype = f32, value = dense<[3.000000e+00, 4.000000e+00]> : tensor<2xf32>} : () -> (tensor<2xf32>)
    %ctl_5 = Sink(%Const) name("sink") : tensor<2xf32>
    %ctl_6 = NoOp [%ctl_5, %ctl_4]
  }
  tfg.func private @regions(%is2Fon: tensor<i1> {tfg.name = "is/on"}, 
                            %i: tensor<i32> {tfg.name = "i"})
       -> (tensor<i32> {tfg.name = "r"}, 
           tensor<i32>)
   attributes {tf._noinline = true, is_stateful} {
    %IfRegion, %ctl = IfRegion %is2Fon [%i.ctl] then {
      %Neg, %ctl_3 = Neg(%i) : (tensor<i32>) -> (tensor<i32>)
      yield(%Neg) [%ctl_3] : tensor<i32>
    } else {
      yield(%i) : tensor<i32>
    } {_mlir_name = "if", then_region_attrs = #tfg.region_attrs<{} [] [{}]>} : (tensor<i1>) -> tensor<i32>
    %StatelessWhileRegion, %ctl_0 = StatelessWhileRegion(%i) [%ctl] {
    ^bb0(%arg0: tensor<i32>, %arg1: !tf_type.control):
      condition %is2Fon : tensor<i1> (%arg0) [%arg1] : tensor<i32>
    } do {
    ^bb0(%arg0: tensor<i32>, %arg1: !tf_type.control):
      yield(%arg0) : tensor<i32>
    } {parallel_iterations = 10 : i64} : (tensor<i32>) -> tensor<i32>
    %ForRegion, %ctl_1 = ForRegion(%i) from %i to %IfRegion by %i {
    ^bb0(%arg0: tensor<i32>, %arg1: tensor<i32>, %arg2: !tf_type.control, %arg3: !tf_type.control):
      yield(%arg1) : tensor<i32>
    } : (tensor<i32>, tensor<i32>, tensor<i32>, tensor<i32>) -> (tensor<i32>)
    %ctl_2 = CaseRegion %i {
      yield
    }, {
      yield [%ctl]
    } : (tensor<i32>) -> ()
    return(%StatelessWhileRegion, %ForRegion) [%ctl {tfg.name = "if"}] : tensor<i32>, tensor<i32>
  }
  tfg.func generic @template(%a: !tf_type.tensor {tfg.name = "a"})
       -> (!tf_type.tensor)
   {
    %Neg, %ctl = Neg(%a) {T = #tf_type.placeholder<"T">} : (!tf_type.tensor) -> (!tf_type.tensor)
    %0 = get_result(%Neg) "y" : 0
    return(%0) : !tf_type.tensor
  }
}
