// RUN: tfg-opt --tfg-remapper %s | filecheck %s
// RUN: tfg-opt --tfg-remapper=enable-onednn-patterns %s | filecheck %s --check-prefix=ONEDNN
// RUN: tfg-opt --tfg-remapper=xla-auto-clustering %s | filecheck %s --check-prefix=XLA

// CHECK-LABEL: tfg.func @convolution(
tfg.func @convolution() {
  %x, %x_ctl = Placeholder device("/device:CPU:0") name("x") : () -> (tensor<1x2x2x2xf32>)
  %bias, %bias_ctl = Placeholder device("/device:CPU:0") name("bias") : () -> (tensor<2xf32>)
  %conv, %conv_ctl = Conv2D(%x, %x) device("/device:CPU:0") name("conv") {T = f32, data_format = "NHWC"} : (tensor<1x2x2x2xf32>, tensor<1x2x2x2xf32>) -> (tensor<1x2x2x2xf32>)
  // CHECK: _FusedConv2D({{.*}} name("add") {T = f32, TArgs = [f32], {{.*}} fused_ops = ["BiasAdd"]
  %add, %add_ctl = BiasAdd(%conv, %bias) device("/device:CPU:0") name("add") {T = f32} : (tensor<1x2x2x2xf32>, tensor<2xf32>) -> (tensor<1x2x2x2xf32>)
  // CHECK-NEXT: name("leaky") {{.*}} fused_ops = ["BiasAdd", "LeakyRelu"], leakyrelu_alpha = 5.000000e-01
  %leaky, %leaky_ctl = LeakyRelu(%add) device("/device:CPU:0") name("leaky") {T = f32, alpha = 0.5 : f32} : (tensor<1x2x2x2xf32>) -> (tensor<1x2x2x2xf32>)
  return
}

// CHECK-LABEL: tfg.func @depthwise(
// ONEDNN-LABEL: tfg.func @depthwise(
tfg.func @depthwise() {
  %x, %x_ctl = Placeholder device("/device:CPU:0") name("x") : () -> (tensor<1x2x2x2xf32>)
  %bias, %bias_ctl = Placeholder device("/device:CPU:0") name("bias") : () -> (tensor<2xf32>)
  %conv, %conv_ctl = DepthwiseConv2dNative(%x, %x) device("/device:CPU:0") name("conv") {T = f32} : (tensor<1x2x2x2xf32>, tensor<1x2x2x2xf32>) -> (tensor<1x2x2x2xf32>)
  // CHECK: BiasAdd(
  // ONEDNN: _FusedDepthwiseConv2dNative({{.*}} name("add")
  // ONEDNN-NEXT: Tanh(
  %add, %add_ctl = BiasAdd(%conv, %bias) device("/device:CPU:0") name("add") {T = f32} : (tensor<1x2x2x2xf32>, tensor<2xf32>) -> (tensor<1x2x2x2xf32>)
  %tanh, %tanh_ctl = Tanh(%add) device("/device:CPU:0") name("tanh") {T = f32} : (tensor<1x2x2x2xf32>) -> (tensor<1x2x2x2xf32>)
  return
}

// CHECK-LABEL: tfg.func @on_a_gpu(
// XLA-LABEL: tfg.func @on_a_gpu(
tfg.func @on_a_gpu() {
  %x, %x_ctl = Placeholder device("/device:GPU:0") name("x") : () -> (tensor<2x2xf32>)
  %bias, %bias_ctl = Placeholder device("/device:GPU:0") name("bias") : () -> (tensor<2xf32>)
  %product, %product_ctl = MatMul(%x, %x) device("/device:GPU:0") name("product") {T = f32} : (tensor<2x2xf32>, tensor<2x2xf32>) -> (tensor<2x2xf32>)
  // CHECK: BiasAdd(
  // CHECK-NEXT: _FusedMatMul({{.*}} name("relu")
  // XLA: Relu(
  %add, %add_ctl = BiasAdd(%product, %bias) device("/device:GPU:0") name("add") {T = f32} : (tensor<2x2xf32>, tensor<2xf32>) -> (tensor<2x2xf32>)
  %relu, %relu_ctl = Relu(%add) device("/device:GPU:0") name("relu") {T = f32} : (tensor<2x2xf32>) -> (tensor<2x2xf32>)
  return
}

// CHECK-LABEL: tfg.func @without_a_device(
tfg.func @without_a_device() {
  %x, %x_ctl = Placeholder name("x") : () -> (tensor<2x2xf32>)
  %bias, %bias_ctl = Placeholder name("bias") : () -> (tensor<2xf32>)
  %product, %product_ctl = MatMul(%x, %x) name("product") {T = f32} : (tensor<2x2xf32>, tensor<2x2xf32>) -> (tensor<2x2xf32>)
  // CHECK: BiasAdd(
  %add, %add_ctl = BiasAdd(%product, %bias) name("add") {T = f32} : (tensor<2x2xf32>, tensor<2xf32>) -> (tensor<2x2xf32>)
  return
}

// CHECK-LABEL: tfg.func @shared_or_awaited(
tfg.func @shared_or_awaited() {
  %x, %x_ctl = Placeholder device("/device:CPU:0") name("x") : () -> (tensor<2x2xf32>)
  %bias, %bias_ctl = Placeholder device("/device:CPU:0") name("bias") : () -> (tensor<2xf32>)
  %shared, %shared_ctl = MatMul(%x, %x) device("/device:CPU:0") name("shared") {T = f32} : (tensor<2x2xf32>, tensor<2x2xf32>) -> (tensor<2x2xf32>)
  %awaited, %awaited_ctl = MatMul(%x, %x) device("/device:CPU:0") name("awaited") {T = f32} : (tensor<2x2xf32>, tensor<2x2xf32>) -> (tensor<2x2xf32>)
  // CHECK: BiasAdd(
  // CHECK-NEXT: BiasAdd(
  %first, %first_ctl = BiasAdd(%shared, %bias) device("/device:CPU:0") name("first") {T = f32} : (tensor<2x2xf32>, tensor<2xf32>) -> (tensor<2x2xf32>)
  %second, %second_ctl = BiasAdd(%awaited, %bias) device("/device:CPU:0") name("second") {T = f32} : (tensor<2x2xf32>, tensor<2xf32>) -> (tensor<2x2xf32>)
  %use_ctl = Use(%shared) [%awaited_ctl] device("/device:CPU:0") name("use") : tensor<2x2xf32>
  return
}
