// RUN: tfg-opt --split-input-file --verify-diagnostics %s | tfg-opt --split-input-file | filecheck %s

// CHECK-LABEL: @mixed(%arg0: tensor<f32>,
// CHECK: %arg2: tensor<f32>)
// CHECK-NEXT: attributes {tf.b, zz, description = "d", is_stateful}
// CHECK-NEXT: NoOp [%arg1, %y.ctl, %arg3]
tfg.func @mixed(%x: tensor<f32>, %y: tensor<f32> {tfg.name = "y"}, %z: tensor<f32>)
    attributes {is_stateful, description = "d", zz, tf.b} {
  %c = NoOp [%x.ctl, %y.ctl, %z.ctl]
  return
}

// CHECK-LABEL: @empty(%0: tensor<f32> {tfg.name = ""},
// CHECK: NoOp [%.ctl, %arg.ctl]
tfg.func @empty(%x: tensor<f32> {tfg.name = ""}, %y: tensor<f32> {tfg.name = ""}) {
  %c = NoOp [%x.ctl, %y.ctl]
  return
}

// CHECK-LABEL: @defined_later
// CHECK: NoOp [%ctl_0] name("a")
tfg.func @defined_later(%arg0: tensor<f32>) {
  %c = NoOp [%arg1] name("a")
  %arg1 = NoOp name("b")
  return
}

// -----

tfg.func @not_a_token(%arg0: tensor<f32>) {
  // expected-error@+1 {{use of undeclared SSA value name}}
  %y, %c = Neg(%arg1) : (tensor<f32>) -> (tensor<f32>)
  return
}
