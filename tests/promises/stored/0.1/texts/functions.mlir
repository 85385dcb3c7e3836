module {
  tfg.graph #tf_type.version<producer = 2474, min_consumer = 12> {
    %Placeholder, %ctl = Placeholder name("x") {dtype = f32, shape = #tf_type.shape<?>} : () -> (tensor<?xf32>)
    %Placeholder_0, %ctl_1 = Placeholder name("n") {dtype = i32, shape = #tf_type.shape<>} : () -> (tensor<i32>)
    %Const, %ctl_2 = Const name("Const") {dtype = i32, value = dense<0> : tensor<i32>} : () -> (tensor<i32>)
    %Const_3, %ctl_4 = Const name("while/maximum_iterations") {dtype = i32, value = dense<-1> : tensor<i32>} : () -> (tensor<i32>)
    %Const_5, %ctl_6 = Const name("while/loop_counter") {dtype = i32, value = dense<0> : tensor<i32>} : () -> (tensor<i32>)
    %outs:5, %ctl_7 = StatelessWhile(%Const_5, %Const_3, %Const, %Placeholder, %Placeholder_0) name("while") {T = [i32, i32, i32, f32, i32], _lower_using_switch_merge = true, _num_original_outputs = 5 : i64, _read_only_resource_inputs = [], body = #tf_type.func<@while_body_350, {}>, cond = #tf_type.func<@while_cond_349, {}>, output_shapes = [#tf_type.shape<>, #tf_type.shape<>, #tf_type.shape<>, #tf_type.shape<?>, #tf_type.shape<>], parallel_iterations = 10 : i64} : (tensor<i32>, tensor<i32>, tensor<i32>, tensor<?xf32>, tensor<i32>) -> (tensor<*xi32>, tensor<*xi32>, tensor<*xi32>, tensor<*xf32>, tensor<*xi32>)
    %Identity, %ctl_8 = Identity(%outs#0) name("while/Identity") {T = i32} : (tensor<*xi32>) -> (tensor<*xi32>)
    %Identity_9, %ctl_10 = Identity(%outs#1) name("while/Identity_1") {T = i32} : (tensor<*xi32>) -> (tensor<*xi32>)
    %Identity_11, %ctl_12 = Identity(%outs#2) name("while/Identity_2") {T = i32} : (tensor<*xi32>) -> (tensor<*xi32>)
    %Identity_13, %ctl_14 = Identity(%outs#3) name("while/Identity_3") {T = f32} : (tensor<*xf32>) -> (tensor<*xf32>)
    %Identity_15, %ctl_16 = Identity(%outs#4) name("while/Identity_4") {T = i32} : (tensor<*xi32>) -> (tensor<*xi32>)
    %Identity_17, %ctl_18 = Identity(%Identity_13) name("y") {T = f32} : (tensor<*xf32>) -> (tensor<*xf32>)
  }
  tfg.func @while_cond_349(%while_loop_counter: tensor<*xi32> {tf._output_shapes = [#tf_type.shape<>], tf._user_specified_name = "while/loop_counter", tfg.name = "while_loop_counter"}, 
                           %while_maximum_iterations: tensor<*xi32> {tf._output_shapes = [#tf_type.shape<>], tf._user_specified_name = "while/maximum_iterations", tfg.name = "while_maximum_iterations"}, 
                           %placeholder: tensor<*xi32> {tf._output_shapes = [#tf_type.shape<>], tfg.name = "placeholder"}, 
                           %placeholder_1: tensor<*xf32> {tf._output_shapes = [#tf_type.shape<?>], tfg.name = "placeholder_1"}, 
                           %less_n: tensor<*xi32> {tf._output_shapes = [#tf_type.shape<>], tf._user_specified_name = "n", tfg.name = "less_n"})
       -> (tensor<*xi1> {tfg.name = "less"})
   attributes {tf._construction_context = "kEagerRuntime"} {
    %Less, %ctl = Less(%placeholder, %less_n) name("Less") {T = i32} : (tensor<*xi32>, tensor<*xi32>) -> (tensor<*xi1>)
    return(%Less) : tensor<*xi1>
  }
  tfg.func @while_body_350(%while_loop_counter: tensor<*xi32> {tf._output_shapes = [#tf_type.shape<>], tf._user_specified_name = "while/loop_counter", tfg.name = "while_loop_counter"}, 
                           %while_maximum_iterations_0: tensor<*xi32> {tf._output_shapes = [#tf_type.shape<>], tf._user_specified_name = "while/maximum_iterations", tfg.name = "while_maximum_iterations_0"}, 
                           %placeholder: tensor<*xi32> {tf._output_shapes = [#tf_type.shape<>], tfg.name = "placeholder"}, 
                           %placeholder_1: tensor<*xf32> {tf._output_shapes = [#tf_type.shape<?>], tfg.name = "placeholder_1"}, 
                           %n_0: tensor<*xi32> {tf._output_shapes = [#tf_type.shape<>], tf._user_specified_name = "n", tfg.name = "n_0"})
       -> (tensor<*xi32> {tfg.name = "add_1"}, 
           tensor<*xi32> {tfg.name = "while_maximum_iterations"}, 
           tensor<*xi32> {tfg.name = "add"}, 
           tensor<*xf32> {tfg.name = "cond_identity"}, 
           tensor<*xi32> {tfg.name = "n"})
   attributes {tf._construction_context = "kEagerRuntime"} {
    %Const, %ctl = Const name("add/y") {dtype = i32, value = dense<1> : tensor<i32>} : () -> (tensor<i32>)
    %AddV2, %ctl_0 = AddV2(%placeholder, %Const) name("add_0") {T = i32} : (tensor<*xi32>, tensor<i32>) -> (tensor<*xi32>)
    %Const_1, %ctl_2 = Const name("Greater/y") {dtype = i32, value = dense<1> : tensor<i32>} : () -> (tensor<i32>)
    %Greater, %ctl_3 = Greater(%placeholder, %Const_1) name("Greater") {T = i32} : (tensor<*xi32>, tensor<i32>) -> (tensor<*xi1>)
    %outs, %ctl_4 = StatelessIf(%Greater, %placeholder_1) name("cond") {Tcond = i1, Tin = [f32], Tout = [f32], _lower_using_switch_merge = true, _read_only_resource_inputs = [], else_branch = #tf_type.func<@cond_false_371, {}>, output_shapes = [#tf_type.shape<?>], then_branch = #tf_type.func<@cond_true_370, {}>} : (tensor<*xi1>, tensor<*xf32>) -> (tensor<*xf32>)
    %Identity, %ctl_5 = Identity(%outs) name("cond/Identity") {T = f32} : (tensor<*xf32>) -> (tensor<*xf32>)
    %Const_6, %ctl_7 = Const name("add_1/y") {dtype = i32, value = dense<1> : tensor<i32>} : () -> (tensor<i32>)
    %AddV2_8, %ctl_9 = AddV2(%while_loop_counter, %Const_6) name("add_1_0") {T = i32} : (tensor<*xi32>, tensor<i32>) -> (tensor<*xi32>)
    return(%AddV2_8, %while_maximum_iterations_0, %AddV2, %Identity, %n_0) : tensor<*xi32>, tensor<*xi32>, tensor<*xi32>, tensor<*xf32>, tensor<*xi32>
  }
  tfg.func @cond_false_371(%neg_placeholder_1: tensor<*xf32> {tf._output_shapes = [#tf_type.shape<?>], tf._user_specified_name = "Placeholder_1", tfg.name = "neg_placeholder_1"})
       -> (tensor<*xf32> {tfg.name = "neg"})
   attributes {tf._construction_context = "kEagerRuntime"} {
    %Neg, %ctl = Neg(%neg_placeholder_1) name("Neg") {T = f32} : (tensor<*xf32>) -> (tensor<*xf32>)
    return(%Neg) : tensor<*xf32>
  }
  tfg.func @cond_true_370(%mul_placeholder_1: tensor<*xf32> {tf._output_shapes = [#tf_type.shape<?>], tf._user_specified_name = "Placeholder_1", tfg.name = "mul_placeholder_1"})
       -> (tensor<*xf32> {tfg.name = "mul"})
   attributes {tf._construction_context = "kEagerRuntime"} {
    %Const, %ctl = Const name("mul/y") {dtype = f32, value = dense<2.000000e+00> : tensor<f32>} : () -> (tensor<f32>)
    %Mul, %ctl_0 = Mul(%mul_placeholder_1, %Const) name("mul_0") {T = f32} : (tensor<*xf32>, tensor<f32>) -> (tensor<*xf32>)
    return(%Mul) : tensor<*xf32>
  }
}
