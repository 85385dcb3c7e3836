// RUN: tfg-opt --tfg-constant-folding %s | filecheck %s

// CHECK-LABEL: tfg.func @movements(
tfg.func @movements() {
  %x, %x_ctl = Placeholder name("x") : () -> (tensor<1x2xf32>)
  %axis, %axis_ctl = Const name("axis") {dtype = i32, value = dense<0> : tensor<i32>} : () -> (tensor<i32>)
  %first, %first_ctl = Const name("first") {dtype = i32, value = dense<[0]> : tensor<1xi32>} : () -> (tensor<1xi32>)
  %zeros, %zeros_ctl = Const name("zeros") {dtype = i32, value = dense<0> : tensor<2xi32>} : () -> (tensor<2xi32>)
  %ones, %ones_ctl = Const name("ones") {dtype = i32, value = dense<1> : tensor<2xi32>} : () -> (tensor<2xi32>)
  %sizes, %sizes_ctl = Const name("sizes") {dtype = i32, value = dense<[1, 2]> : tensor<2xi32>} : () -> (tensor<2xi32>)
  %order, %order_ctl = Const name("order") {dtype = i32, value = dense<[1, 0]> : tensor<2xi32>} : () -> (tensor<2xi32>)
  %edges, %edges_ctl = Const name("edges") {dtype = i32, value = dense<0> : tensor<2x2xi32>} : () -> (tensor<2x2xi32>)
  // CHECK: Identity(%Placeholder) [%ctl_0] name("split")
  %split, %split_ctl = Split(%axis, %x) name("split") {T = f32, num_split = 1} : (tensor<i32>, tensor<1x2xf32>) -> (tensor<1x2xf32>)
  // CHECK-NEXT: Transpose(
  %transpose, %transpose_ctl = Transpose(%x, %order) name("transpose") {T = f32} : (tensor<1x2xf32>, tensor<2xi32>) -> (tensor<*xf32>)
  // CHECK-NEXT: Identity(%Placeholder) name("shuffle")
  %shuffle, %shuffle_ctl = RandomShuffle(%x) name("shuffle") {T = f32} : (tensor<1x2xf32>) -> (tensor<1x2xf32>)
  // CHECK-NEXT: Identity({{.*}} name("reverse")
  %reverse, %reverse_ctl = ReverseV2(%x, %first) name("reverse") {T = f32} : (tensor<1x2xf32>, tensor<1xi32>) -> (tensor<1x2xf32>)
  // CHECK-NEXT: Identity({{.*}} name("slice")
  %slice, %slice_ctl = Slice(%x, %zeros, %sizes) name("slice") {T = f32} : (tensor<1x2xf32>, tensor<2xi32>, tensor<2xi32>) -> (tensor<1x2xf32>)
  // CHECK-NEXT: Identity({{.*}} name("strided")
  %strided, %strided_ctl = StridedSlice(%x, %zeros, %sizes, %ones) name("strided") {T = f32, begin_mask = 0, ellipsis_mask = 0, end_mask = 0, new_axis_mask = 0, shrink_axis_mask = 0} : (tensor<1x2xf32>, tensor<2xi32>, tensor<2xi32>, tensor<2xi32>) -> (tensor<1x2xf32>)
  // CHECK-NEXT: Identity({{.*}} name("tile")
  %tile, %tile_ctl = Tile(%x, %ones) name("tile") {T = f32} : (tensor<1x2xf32>, tensor<2xi32>) -> (tensor<1x2xf32>)
  // CHECK-NEXT: Identity({{.*}} name("pad")
  %pad, %pad_ctl = Pad(%x, %edges) name("pad") {T = f32} : (tensor<1x2xf32>, tensor<2x2xi32>) -> (tensor<1x2xf32>)
  // CHECK-NEXT: Squeeze(
  %squeeze, %squeeze_ctl = Squeeze(%x) name("squeeze") {T = f32} : (tensor<1x2xf32>) -> (tensor<2xf32>)
  // CHECK-NEXT: Identity({{.*}} name("reshape")
  %reshape, %reshape_ctl = Reshape(%x, %sizes) name("reshape") {T = f32} : (tensor<1x2xf32>, tensor<2xi32>) -> (tensor<1x2xf32>)
  // CHECK-NEXT: name("pack/_const_axis")
  // CHECK-NEXT: ExpandDims({{.*}} name("pack") {T = f32, Tdim = i32}
  %pack, %pack_ctl = Pack(%x) name("pack") {N = 1, T = f32, axis = 0} : (tensor<1x2xf32>) -> (tensor<*xf32>)
  return
}

// CHECK-LABEL: tfg.func @reductions(
tfg.func @reductions() {
  %x, %x_ctl = Placeholder name("x") : () -> (tensor<1xf32>)
  %none, %none_ctl = Const name("none") {dtype = i32, value = dense<> : tensor<0xi32>} : () -> (tensor<0xi32>)
  %first, %first_ctl = Const name("first") {dtype = i32, value = dense<[0]> : tensor<1xi32>} : () -> (tensor<1xi32>)
  // CHECK: Identity({{.*}} name("no_axis")
  %no_axis, %no_axis_ctl = Sum(%x, %none) name("no_axis") {T = f32} : (tensor<1xf32>, tensor<0xi32>) -> (tensor<1xf32>)
  // CHECK-NEXT: Identity({{.*}} name("kept")
  %kept, %kept_ctl = Max(%x, %first) name("kept") {T = f32, keep_dims = true} : (tensor<1xf32>, tensor<1xi32>) -> (tensor<1xf32>)
  // CHECK-NEXT: name("dropped/_shape_const")
  // CHECK-NEXT: Reshape({{.*}} name("dropped") {T = f32, Tshape = i32}
  %dropped, %dropped_ctl = Mean(%x, %first) name("dropped") {T = f32, keep_dims = false} : (tensor<1xf32>, tensor<1xi32>) -> (tensor<f32>)
  return
}

// CHECK-LABEL: tfg.func @selections(
tfg.func @selections() {
  %x, %x_ctl = Placeholder name("x") : () -> (tensor<2xf32>)
  %y, %y_ctl = Placeholder name("y") : () -> (tensor<f32>)
  %never, %never_ctl = Const name("never") {dtype = i1, value = dense<false> : tensor<i1>} : () -> (tensor<i1>)
  // CHECK: Identity(%Placeholder) [%ctl_2] name("same")
  %same, %same_ctl = Select(%never, %x, %x) name("same") {T = f32} : (tensor<i1>, tensor<2xf32>, tensor<2xf32>) -> (tensor<2xf32>)
  // CHECK-NEXT: name("wider/broadcastto_shape_2/const_folded")
  // CHECK-NEXT: BroadcastTo(%Placeholder_0,
  %wider, %wider_ctl = SelectV2(%never, %x, %y) name("wider") {T = f32} : (tensor<i1>, tensor<2xf32>, tensor<f32>) -> (tensor<2xf32>)
  return
}

// CHECK-LABEL: tfg.func @updates(
tfg.func @updates() {
  %handle, %handle_ctl = Placeholder name("handle") : () -> (tensor<!tf_type.resource>)
  %x, %x_ctl = Placeholder name("x") : () -> (tensor<2xf32>)
  %where, %where_ctl = Placeholder name("where") : () -> (tensor<2xi32>)
  %zeros, %zeros_ctl = Const name("zeros") {dtype = f32, value = dense<0.0> : tensor<2xf32>} : () -> (tensor<2xf32>)
  // CHECK: NoOp [%ctl, %ctl_4] name("add")
  %add_ctl = AssignAddVariableOp(%handle, %zeros) name("add") {dtype = f32} : tensor<!tf_type.resource>, tensor<2xf32>
  // CHECK-NEXT: Identity({{.*}} name("subtract")
  %subtract, %subtract_ctl = ScatterSub(%x, %where, %zeros) name("subtract") {T = f32} : (tensor<2xf32>, tensor<2xi32>, tensor<2xf32>) -> (tensor<2xf32>)
  // CHECK-NEXT: ResourceScatterMul(
  %multiply_ctl = ResourceScatterMul(%handle, %where, %zeros) name("multiply") {dtype = f32} : tensor<!tf_type.resource>, tensor<2xi32>, tensor<2xf32>
  return
}
