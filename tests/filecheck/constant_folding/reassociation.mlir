// RUN: tfg-opt --tfg-constant-folding %s | filecheck %s

// CHECK-LABEL: tfg.func @signs(
tfg.func @signs() {
  %x, %x_ctl = Placeholder name("x") : () -> (tensor<2xf32>)
  %two, %two_ctl = Const name("two") {dtype = f32, value = dense<2.0> : tensor<f32>} : () -> (tensor<f32>)
  %five, %five_ctl = Const name("five") {dtype = f32, value = dense<5.0> : tensor<f32>} : () -> (tensor<f32>)
  // CHECK: name("inner") {dtype = f32, value = dense<3.000000e+00>
  // CHECK-NEXT: Sub(%Const_{{[0-9]+}}, %Placeholder) name("outer")
  %inner, %inner_ctl = AddV2(%x, %two) name("inner") {T = f32} : (tensor<2xf32>, tensor<f32>) -> (tensor<2xf32>)
  %outer, %outer_ctl = Sub(%five, %inner) name("outer") {T = f32} : (tensor<f32>, tensor<2xf32>) -> (tensor<2xf32>)
  return
}

// CHECK-LABEL: tfg.func @biases(
tfg.func @biases() {
  %x, %x_ctl = Placeholder name("x") : () -> (tensor<2x2xf32>)
  %y, %y_ctl = Placeholder name("y") : () -> (tensor<2xf32>)
  %c, %c_ctl = Const name("c") {dtype = f32, value = dense<2.0> : tensor<2xf32>} : () -> (tensor<2xf32>)
  // CHECK: BiasAdd(%Placeholder, %Const) name("inner")
  // CHECK-NEXT: BiasAdd(%BiasAdd, %Placeholder_0) name("outer")
  %inner, %inner_ctl = BiasAdd(%x, %y) name("inner") {T = f32} : (tensor<2x2xf32>, tensor<2xf32>) -> (tensor<2x2xf32>)
  %outer, %outer_ctl = BiasAdd(%inner, %c) name("outer") {T = f32} : (tensor<2x2xf32>, tensor<2xf32>) -> (tensor<2x2xf32>)
  return
}

// CHECK-LABEL: tfg.func @addend_under_bias(
tfg.func @addend_under_bias() {
  %x, %x_ctl = Placeholder name("x") : () -> (tensor<2x2xf32>)
  %y, %y_ctl = Placeholder name("y") : () -> (tensor<2xf32>)
  %c, %c_ctl = Const name("c") {dtype = f32, value = dense<2.0> : tensor<2x2xf32>} : () -> (tensor<2x2xf32>)
  // CHECK: BiasAdd(%Const, %Placeholder_0) name("inner")
  // CHECK-NEXT: AddV2(%BiasAdd, %Placeholder) name("outer")
  %inner, %inner_ctl = BiasAdd(%x, %y) name("inner") {T = f32} : (tensor<2x2xf32>, tensor<2xf32>) -> (tensor<2x2xf32>)
  %outer, %outer_ctl = AddV2(%inner, %c) name("outer") {T = f32} : (tensor<2x2xf32>, tensor<2x2xf32>) -> (tensor<2x2xf32>)
  return
}

// CHECK-LABEL: tfg.func @convolution(
tfg.func @convolution() {
  %x, %x_ctl = Placeholder name("x") : () -> (tensor<1x2x2x2xf32>)
  %w, %w_ctl = Const name("w") {dtype = f32, value = dense<2.0> : tensor<1x2x2x2xf32>} : () -> (tensor<1x2x2x2xf32>)
  %k, %k_ctl = Const name("k") {dtype = f32, value = dense<3.0> : tensor<f32>} : () -> (tensor<f32>)
  // CHECK: Conv2D({{.*}} name("scaled")
  // CHECK-NEXT: name("conv/merged_input") {dtype = f32, value = dense<6.000000e+00>
  %conv, %conv_ctl = Conv2D(%x, %w) name("conv") {T = f32, data_format = "NHWC"} : (tensor<1x2x2x2xf32>, tensor<1x2x2x2xf32>) -> (tensor<1x2x2x2xf32>)
  %scaled, %scaled_ctl = Mul(%conv, %k) name("scaled") {T = f32} : (tensor<1x2x2x2xf32>, tensor<f32>) -> (tensor<1x2x2x2xf32>)
  return
}

// CHECK-LABEL: tfg.func @long_sum(
tfg.func @long_sum() {
  %x, %x_ctl = Placeholder name("x") : () -> (tensor<f32>)
  %c, %c_ctl = Const name("c") {dtype = f32, value = dense<2.0> : tensor<f32>} : () -> (tensor<f32>)
  // CHECK: name("sum/_partial_split_2") {dtype = f32, value = dense<4.000000e+00>
  // CHECK-NEXT: AddN(%Const_{{[0-9]+}}, %Placeholder) name("sum") {N = 2 : i32
  %sum, %sum_ctl = AddN(%c, %x, %c) name("sum") {N = 3, T = f32} : (tensor<f32>, tensor<f32>, tensor<f32>) -> (tensor<f32>)
  return
}

// CHECK-LABEL: tfg.func @concatenations(
tfg.func @concatenations() {
  %x, %x_ctl = Placeholder name("x") : () -> (tensor<2xf32>)
  %c, %c_ctl = Const name("c") {dtype = f32, value = dense<2.0> : tensor<2xf32>} : () -> (tensor<2xf32>)
  %axis, %axis_ctl = Const name("axis") {dtype = i32, value = dense<0> : tensor<i32>} : () -> (tensor<i32>)
  %inner, %inner_ctl = ConcatV2(%x, %c, %axis) name("inner") {N = 2, T = f32, Tidx = i32} : (tensor<2xf32>, tensor<2xf32>, tensor<i32>) -> (tensor<*xf32>)
  // CHECK: name("outer/_partial_split_1") {dtype = f32, value = dense<2.000000e+00> : tensor<4xf32>}
  // CHECK-NEXT: ConcatV2(%Placeholder, {{.*}} name("outer") {N = 2 : i32
  %outer, %outer_ctl = ConcatV2(%inner, %c, %axis) name("outer") {N = 2, T = f32, Tidx = i32} : (tensor<*xf32>, tensor<2xf32>, tensor<i32>) -> (tensor<*xf32>)
  return
}
