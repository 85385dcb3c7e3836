// RUN: tfg-opt --tfg-constant-folding %s | filecheck %s

// CHECK-LABEL: tfg.func @queries(
tfg.func @queries() {
  %x, %x_ctl = Placeholder name("x") : () -> (tensor<1x2xf32>)
  %y, %y_ctl = Placeholder name("y") : () -> (tensor<*xf32>)
  // CHECK: Const [%ctl] name("shape") {dtype = i32, value = dense<[1, 2]>
  %shape, %shape_ctl = Shape(%x) name("shape") : (tensor<1x2xf32>) -> (tensor<2xi32>)
  // CHECK-NEXT: name("size") {dtype = i32, value = dense<2>
  %size, %size_ctl = Size(%x) name("size") : (tensor<1x2xf32>) -> (tensor<i32>)
  // CHECK-NEXT: name("rank") {dtype = i32, value = dense<2>
  %rank, %rank_ctl = Rank(%x) name("rank") : (tensor<1x2xf32>) -> (tensor<i32>)
  // CHECK-NEXT: Rank(
  %unknown, %unknown_ctl = Rank(%y) name("unknown") : (tensor<*xf32>) -> (tensor<i32>)
  // CHECK-NEXT: name("shapes/matshapes_1") {dtype = i32, value = dense<[1, 2]>
  // CHECK-NEXT: ShapeN(
  %shapes:2, %shapes_ctl = ShapeN(%y, %x) name("shapes") : (tensor<*xf32>, tensor<1x2xf32>) -> (tensor<?xi32>, tensor<?xi32>)
  %use_ctl = Use(%shapes#0, %shapes#1) name("use") : tensor<?xi32>, tensor<?xi32>
  return
}

// CHECK-LABEL: tfg.func @gradient_axes(
tfg.func @gradient_axes() {
  %a, %a_ctl = Const name("a") {dtype = i32, value = dense<[4, 1]> : tensor<2xi32>} : () -> (tensor<2xi32>)
  %b, %b_ctl = Const name("b") {dtype = i32, value = dense<[3]> : tensor<1xi32>} : () -> (tensor<1xi32>)
  // CHECK: name("axes/bcastargs_0") {dtype = i32, value = dense<1> : tensor<1xi32>}
  // CHECK-NEXT: name("axes/bcastargs_1") {dtype = i32, value = dense<0> : tensor<1xi32>}
  %axes:2, %axes_ctl = BroadcastGradientArgs(%a, %b) name("axes") {T = i32} : (tensor<2xi32>, tensor<1xi32>) -> (tensor<?xi32>, tensor<?xi32>)
  %use_ctl = Use(%axes#0, %axes#1) name("use") : tensor<?xi32>, tensor<?xi32>
  return
}

// CHECK-LABEL: tfg.func @total_reduction(
tfg.func @total_reduction() {
  %x, %x_ctl = Placeholder name("x") : () -> (tensor<2x2xf32>)
  %axes, %axes_ctl = Placeholder name("axes") : () -> (tensor<?xi32>)
  // CHECK: name("sum/indices/const_folded") {dtype = i32, value = dense<[0, 1]>
  // CHECK-NEXT: Sum(%Placeholder, %Const)
  %sum, %sum_ctl = Sum(%x, %axes) name("sum") {T = f32} : (tensor<2x2xf32>, tensor<?xi32>) -> (tensor<f32>)
  return
}

// CHECK-LABEL: tfg.func @array_size(
tfg.func @array_size() {
  %n, %n_ctl = Const name("n") {dtype = i32, value = dense<7> : tensor<i32>} : () -> (tensor<i32>)
  %array:2, %array_ctl = TensorArrayV3(%n) name("array") {dynamic_size = false} : (tensor<i32>) -> (tensor<!tf_type.resource>, tensor<f32>)
  // CHECK: name("size") {dtype = i32, value = dense<7>
  %size, %size_ctl = TensorArraySizeV3(%array#0, %array#1) name("size") : (tensor<!tf_type.resource>, tensor<f32>) -> (tensor<i32>)
  return
}
