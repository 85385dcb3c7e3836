// RUN: tfg-opt --tfg-constant-folding %s | filecheck %s

// CHECK-LABEL: tfg.func @zeros_and_ones(
tfg.func @zeros_and_ones() {
  %x, %x_ctl = Placeholder name("x") : () -> (tensor<2xf32>)
  %zero, %zero_ctl = Const name("zero") {dtype = f32, value = dense<0.0> : tensor<f32>} : () -> (tensor<f32>)
  %one, %one_ctl = Const name("one") {dtype = f32, value = dense<1.0> : tensor<f32>} : () -> (tensor<f32>)
  %ones, %ones_ctl = Const name("ones") {dtype = f32, value = dense<1.0> : tensor<2x2xf32>} : () -> (tensor<2x2xf32>)
  // CHECK: Snapshot(%Placeholder) [%ctl_2, %ctl] name("times_one")
  %times_one, %times_one_ctl = Mul(%one, %x) name("times_one") {T = f32} : (tensor<f32>, tensor<2xf32>) -> (tensor<2xf32>)
  // CHECK-NEXT: Snapshot({{.*}} name("plus_zero")
  %plus_zero, %plus_zero_ctl = AddV2(%x, %zero) name("plus_zero") {T = f32} : (tensor<2xf32>, tensor<f32>) -> (tensor<2xf32>)
  // CHECK-NEXT: name("wider/broadcastto_shape_0/const_folded") {dtype = i32, value = dense<2>
  // CHECK-NEXT: BroadcastTo({{.*}} name("wider")
  %wider, %wider_ctl = Mul(%x, %ones) name("wider") {T = f32} : (tensor<2xf32>, tensor<2x2xf32>) -> (tensor<2x2xf32>)
  // CHECK-NEXT: Neg(%Placeholder) [%ctl_0]
  %negated, %negated_ctl = Sub(%zero, %x) name("negated") {T = f32} : (tensor<f32>, tensor<2xf32>) -> (tensor<2xf32>)
  // CHECK-NEXT: Reciprocal(%Placeholder) [%ctl_2]
  %inverted, %inverted_ctl = RealDiv(%one, %x) name("inverted") {T = f32} : (tensor<f32>, tensor<2xf32>) -> (tensor<2xf32>)
  // CHECK-NEXT: name("times_zero") {dtype = f32, value = dense<0.000000e+00> : tensor<2xf32>}
  %times_zero, %times_zero_ctl = Mul(%x, %zero) name("times_zero") {T = f32} : (tensor<2xf32>, tensor<f32>) -> (tensor<2xf32>)
  return
}

// CHECK-LABEL: tfg.func @signed_integers_stay(
tfg.func @signed_integers_stay() {
  %x, %x_ctl = Placeholder name("x") : () -> (tensor<i32>)
  %zero, %zero_ctl = Const name("zero") {dtype = i32, value = dense<0> : tensor<i32>} : () -> (tensor<i32>)
  // CHECK: AddV2(
  %sum, %sum_ctl = AddV2(%x, %zero) name("sum") {T = i32} : (tensor<i32>, tensor<i32>) -> (tensor<i32>)
  return
}

// CHECK-LABEL: tfg.func @or_true(
tfg.func @or_true() {
  %x, %x_ctl = Placeholder name("x") : () -> (tensor<2xi1>)
  %yes, %yes_ctl = Const name("yes") {dtype = i1, value = dense<true> : tensor<i1>} : () -> (tensor<i1>)
  // CHECK: name("either") {dtype = i1, value = dense<true> : tensor<2xi1>}
  %either, %either_ctl = LogicalOr(%x, %yes) name("either") : (tensor<2xi1>, tensor<i1>) -> (tensor<2xi1>)
  return
}

// CHECK-LABEL: tfg.func @division(
tfg.func @division() {
  %x, %x_ctl = Placeholder name("x") : () -> (tensor<2xf32>)
  %four, %four_ctl = Const name("four") {dtype = f32, value = dense<4.0> : tensor<f32>} : () -> (tensor<f32>)
  // CHECK: name("quotient/four/_recip") {dtype = f32, value = dense<2.500000e-01>
  // CHECK-NEXT: MulNoNan(%Const_{{[0-9]+}}, %Placeholder) name("quotient")
  %quotient, %quotient_ctl = Xdivy(%x, %four) name("quotient") {T = f32} : (tensor<2xf32>, tensor<f32>) -> (tensor<2xf32>)
  return
}
