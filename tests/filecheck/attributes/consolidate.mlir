// RUN: tfg-opt --tfg-consolidate-attrs %s | filecheck %s
// RUN: tfg-opt --tfg-consolidate-attrs --tfg-prepare-attrs-export %s | filecheck %s --check-prefix=BACK

// CHECK-LABEL: tfg.func @signature
// CHECK-SAME: %x: tensor<2x3xf32> {tfg.name = "x", tfg.regenerate_output_shapes}
// CHECK-NEXT: %v: tensor<!tf_type.resource<tensor<4xf32>>> {tfg.name = "v"}
// CHECK-NEXT: -> (tensor<2x3xf32> {tfg.name = "y"})
// CHECK-NEXT: attributes {tfg.regenerate_input_shapes}
// BACK-LABEL: tfg.func @signature
// BACK-SAME: {tf._output_shapes = [#tf_type.shape<2x3>], tfg.name = "x"}
// BACK-NEXT: {tfg.handle_data = [tensor<4xf32>], tfg.name = "v"}
// BACK: attributes {tf._input_shapes = [#tf_type.shape<2x3>, #tf_type.shape<>]}
tfg.func @signature(%x: tensor<*xf32> {tfg.name = "x", tf._output_shapes = [#tf_type.shape<2x?>]},
                    %v: tensor<*x!tf_type.resource> {tfg.name = "v", tfg.handle_data = [tensor<4xf32>]})
    -> (tensor<*xf32> {tfg.name = "y", tfg.dtype = f32})
    attributes {tf._input_shapes = [#tf_type.shape<?x3>, #tf_type.shape<>]} {
  return(%x) : tensor<*xf32>
}

// CHECK-LABEL: tfg.graph
// CHECK-NEXT: name("shaped") {tfg.regenerate_output_shapes} : () -> (tensor<?x5xf32>, tensor<i1>)
// CHECK-NEXT: name("miscounted") {_output_shapes = []}
// CHECK-NEXT: name("if") {else_branch = #tf_type.func<@e, {}>, then_branch = #tf_type.func<@t, {}>} : {{.*}} -> (tensor<7xf32>)
// BACK-LABEL: tfg.graph
// BACK-NEXT: name("shaped") {_output_shapes = [#tf_type.shape<?x5>, #tf_type.shape<>]}
// BACK: name("if") {Tcond = i1, Tin = [f32], Tout = [f32], {{.*}} output_shapes = [#tf_type.shape<7>]
tfg.graph #tf_type.version<producer = 42, min_consumer = 0> {
  %s:2, %c0 = Source name("shaped") {_output_shapes = [#tf_type.shape<-1x5>, #tf_type.shape<9>]} : () -> (tensor<*xf32>, tensor<i1>)
  %m, %c1 = Source name("miscounted") {_output_shapes = []} : () -> (tensor<*xf32>)
  %y, %c2 = If(%s#1, %m) name("if") {Tcond = i1, Tin = [f32], Tout = [f32], output_shapes = [#tf_type.shape<7>], then_branch = #tf_type.func<@t, {}>, else_branch = #tf_type.func<@e, {}>} : (tensor<i1>, tensor<*xf32>) -> (tensor<*xf32>)
}
