// RUN: tfg-opt --tfg-constant-folding %s | filecheck %s
// RUN: tfg-opt --tfg-constant-folding=pattern-category=1 %s | filecheck %s --check-prefix=FOLDING

// CHECK-LABEL: tfg.func @merge(
// FOLDING-LABEL: tfg.func @merge(
tfg.func @merge() {
  %x, %x_ctl = Placeholder name("x") : () -> (tensor<f32>)
  %c, %c_ctl = Const name("c") {dtype = f32, value = dense<2.0> : tensor<f32>} : () -> (tensor<f32>)
  // CHECK: name("merge/const") {dtype = f32, value = dense<2.000000e+00>
  // CHECK-NEXT: name("merge/index")
  // FOLDING: Use(%Merge#0)
  %merge:2, %merge_ctl = Merge(%x, %c) name("merge") {N = 2, T = f32} : (tensor<f32>, tensor<f32>) -> (tensor<f32>, tensor<i32>)
  %use_ctl = Use(%merge#0) name("use") : tensor<f32>
  return
}

// CHECK-LABEL: tfg.func @enter(
tfg.func @enter() {
  %c, %c_ctl = Const name("c") {dtype = f32, value = dense<2.0> : tensor<f32>} : () -> (tensor<f32>)
  // CHECK: name("enter/_enter")
  // CHECK-NEXT: Enter(
  // CHECK-NEXT: Use(%Const_0)
  %enter, %enter_ctl = Enter(%c) name("enter") {T = f32, is_constant = true} : (tensor<f32>) -> (tensor<f32>)
  %use_ctl = Use(%enter) name("use") : tensor<f32>
  return
}

// CHECK-LABEL: tfg.func @own_predicate(
tfg.func @own_predicate() {
  %p, %p_ctl = Placeholder name("p") : () -> (tensor<i1>)
  // CHECK: name("switch/_const_true") {dtype = i1, value = dense<true>
  // CHECK-NEXT: Identity(%Switch#1) name("switch/ControlDependencyCtrl_1")
  // CHECK-NEXT: Switch(
  // CHECK-NEXT: name("second")
  %switch:2, %switch_ctl = Switch(%p, %p) name("switch") {T = i1} : (tensor<i1>, tensor<i1>) -> (tensor<i1>, tensor<i1>)
  %first, %first_ctl = Identity(%switch#0) name("first") {T = i1} : (tensor<i1>) -> (tensor<i1>)
  %second, %second_ctl = Identity(%switch#0) name("second") {T = i1} : (tensor<i1>) -> (tensor<i1>)
  %use_ctl = Use(%switch#1) name("use") : tensor<i1>
  return
}

// CHECK-LABEL: tfg.func @waits_through_an_anchor(
tfg.func @waits_through_an_anchor() {
  %x, %x_ctl = Placeholder name("x") : () -> (tensor<2xf32>)
  %p, %p_ctl = Placeholder name("p") : () -> (tensor<i1>)
  %switch:2, %switch_ctl = Switch(%x, %p) name("switch") {T = f32} : (tensor<2xf32>, tensor<i1>) -> (tensor<2xf32>, tensor<2xf32>)
  // CHECK: %[[ANCHOR:[a-z_0-9]+]] = Identity(%Switch#0) name("switch/ControlDependencyCtrl_0")
  // CHECK-NEXT: Const [%[[ANCHOR]]] name("size")
  %size, %size_ctl = Size(%switch#0) name("size") : (tensor<2xf32>) -> (tensor<i32>)
  return
}

// CHECK-LABEL: tfg.func @identity_n(
tfg.func @identity_n() {
  %x, %x_ctl = Placeholder name("x") : () -> (tensor<f32>)
  %c, %c_ctl = Const name("c") {dtype = f32, value = dense<2.0> : tensor<f32>} : () -> (tensor<f32>)
  %both:2, %both_ctl = IdentityN(%x, %c) name("both") {T = [f32, f32]} : (tensor<f32>, tensor<f32>) -> (tensor<f32>, tensor<f32>)
  // CHECK: Use(%IdentityN#0, %Const) [%ctl_1]
  %use_ctl = Use(%both#0, %both#1) name("use") : tensor<f32>, tensor<f32>
  return
}

// CHECK-LABEL: tfg.func @case(
tfg.func @case() {
  %x, %x_ctl = Placeholder name("x") : () -> (tensor<f32>)
  %index, %index_ctl = Const name("index") {dtype = i32, value = dense<1> : tensor<i32>} : () -> (tensor<i32>)
  // CHECK: PartitionedCall(%Placeholder) name("case") {Tin = [f32], Tout = [f32], f = #tf_type.func<@second, {}>}
  %case, %case_ctl = Case(%index, %x) name("case") {Tin = [f32], Tout = [f32], branches = [#tf_type.func<@first, {}>, #tf_type.func<@second, {}>]} : (tensor<i32>, tensor<f32>) -> (tensor<f32>)
  return
}
