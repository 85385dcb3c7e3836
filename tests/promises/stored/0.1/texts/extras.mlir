module attributes {tfg.gradients = [["absent", @g]], tfg.other_fields = "\F8\07\01", tfg.registered_gradients = [["Mystery", @g]]} {
  tfg.graph #tf_type.version<producer = 27, min_consumer = 0> {
    %Placeholder, %ctl = Placeholder device("/cpu:0") name("x \22quoted\22") {dtype = f32, shape = #tf_type.shape<?>, tfg.attr_protos = ["\0A\05shape\12\16:\14\12\12\08\FF\FF\FF\FF\FF\FF\FF\FF\FF\01\12\05batch"], tfg.debug_info = {functions = ["f"], nodes = ["a"]}} : () -> (tensor<?xf32>)
    %Const, %ctl_0 = Const name("bytes") {dtype = !tf_type.string, value = dense<"\FF\00"> : tensor<!tf_type.string>} : () -> (tensor<!tf_type.string>)
    %Const_1, %ctl_2 = Const name("q") {dtype = !tf_type.quint8, value = #tf_type<tensor_proto : "0x746674656E736F722464747970653A2044545F5155494E54382074656E736F725F7368617065207B2064696D207B2073697A653A2032207D207D2074656E736F725F636F6E74656E743A20225C3030315C30303222"> : tensor<2x!tf_type.quint8>} : () -> (tensor<2x!tf_type.quint8>)
    %ctl_3 = Mystery(%_missing#1) [%ctl_0] name("custom") : !tf_type.tensor
    %outs, %ctl_4 = While(%Placeholder) name("loop") {T = [f32], body = #tf_type.func<@f, {}>, cond = #tf_type.func<@elsewhere, {}>, parallel_iterations = 10 : i64, tfg.defaulted = ["parallel_iterations"]} : (tensor<?xf32>) -> (tensor<*xf32>)
    %_missing:2, %ctl_5 = _missing name("gone") : () -> (!tf_type.tensor, !tf_type.tensor)
  }
  tfg.func @f(%a: tensor<*xf32> {tfg.name = "a"})
       -> (tensor<*xf32> {tfg.name = "b"})
   {
    %Mystery, %ctl = Mystery(%a) name("m") {tfg.output_names = ["out:1"]} : (tensor<*xf32>) -> (tensor<*xf32>)
    return(%Mystery) : tensor<*xf32>
  }
  tfg.func generic @g(%a: !tf_type.tensor {tfg.name = "a", tfg.type_attr = "T"})
       -> (!tf_type.tensor {tfg.name = "b", tfg.type_attr = "T"})
   attributes {tfg.func_attrs = {T = {function_type = "type"}}} {
    %Neg, %ctl = Neg(%a) name("n") {T = #tf_type.placeholder<"T">} : (!tf_type.tensor) -> (!tf_type.tensor)
    %0 = get_result(%Neg) "y" : 0 attributes {tfg.suffix = ":y"}
    return(%0) : !tf_type.tensor
  }
}
