// RUN: tfg-opt --tfg-constant-folding %s | filecheck %s
// RUN: tfg-opt --tfg-constant-folding=pattern-category=2 %s | filecheck %s --check-prefix=PROPAGATION
// RUN: tfg-opt --tfg-constant-folding=disable-compressed-tensor-optimization %s | filecheck %s --check-prefix=COMPRESSED

// CHECK-LABEL: tfg.func @keeps_the_name_and_waits(
// PROPAGATION-LABEL: tfg.func @keeps_the_name_and_waits(
tfg.func @keeps_the_name_and_waits() {
  %c, %c_ctl = Const device("/device:CPU:0") name("c") {dtype = f32, value = dense<[1.0, 2.0]> : tensor<2xf32>} : () -> (tensor<2xf32>)
  // CHECK: Const [%ctl] device("/device:CPU:0") name("square") {dtype = f32, value = dense<[1.000000e+00, 4.000000e+00]>
  // PROPAGATION: Square(%Const)
  %square, %square_ctl = Square(%c) device("/device:CPU:0") name("square") {T = f32} : (tensor<2xf32>) -> (tensor<2xf32>)
  // CHECK-NEXT: Square({{.*}} name("unread")
  %unread, %unread_ctl = Square(%c) device("/device:CPU:0") name("unread") {T = f32} : (tensor<2xf32>) -> (tensor<2xf32>)
  // CHECK-NEXT: MatMul({{.*}} name("lacks_defaults")
  %lacks_defaults, %lacks_defaults_ctl = MatMul(%c, %c) device("/device:CPU:0") name("lacks_defaults") {T = f32} : (tensor<2xf32>, tensor<2xf32>) -> (tensor<2xf32>)
  %use_ctl = Use(%square, %lacks_defaults) device("/device:CPU:0") name("use") : tensor<2xf32>, tensor<2xf32>
  return
}

// CHECK-LABEL: tfg.func @several_outputs(
tfg.func @several_outputs() {
  %c, %c_ctl = Const name("c") {dtype = i32, value = dense<[5, 5]> : tensor<2xi32>} : () -> (tensor<2xi32>)
  // CHECK: name("unique/eval_1/const_folded") {dtype = i32, value = dense<0> : tensor<2xi32>}
  // CHECK-NOT: Unique
  %unique:2, %unique_ctl = Unique(%c) name("unique") {T = i32, out_idx = i32} : (tensor<2xi32>) -> (tensor<?xi32>, tensor<?xi32>)
  %use_ctl = Use(%unique#1) name("use") : tensor<?xi32>
  return
}

// CHECK-LABEL: tfg.func @dead_side_stays(
tfg.func @dead_side_stays() {
  %c, %c_ctl = Const name("c") {dtype = f32, value = dense<2.0> : tensor<f32>} : () -> (tensor<f32>)
  %p, %p_ctl = Const name("p") {dtype = i1, value = dense<true> : tensor<i1>} : () -> (tensor<i1>)
  // CHECK: name("switch/eval_1/const_folded")
  // CHECK-NEXT: Switch(
  // CHECK-NEXT: Use(%Switch#0, %Const_{{[0-9]+}})
  %switch:2, %switch_ctl = Switch(%c, %p) name("switch") {T = f32} : (tensor<f32>, tensor<i1>) -> (tensor<f32>, tensor<f32>)
  %use_ctl = Use(%switch#0, %switch#1) name("use") : tensor<f32>, tensor<f32>
  return
}

// CHECK-LABEL: tfg.func @fills(
// COMPRESSED-LABEL: tfg.func @fills(
tfg.func @fills() {
  %x, %x_ctl = Placeholder name("x") : () -> (tensor<2xf32>)
  // CHECK: name("ones") {dtype = f32, value = dense<1.000000e+00> : tensor<2xf32>}
  // COMPRESSED: OnesLike(
  %ones, %ones_ctl = OnesLike(%x) name("ones") {T = f32} : (tensor<2xf32>) -> (tensor<2xf32>)
  return
}
