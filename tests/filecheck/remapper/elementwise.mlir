// RUN: tfg-opt --tfg-remapper %s | filecheck %s
// RUN: tfg-opt --tfg-remapper=enable-onednn-patterns %s | filecheck %s --check-prefix=ONEDNN
// RUN: tfg-opt --tfg-remapper=verify-pdll-patterns-only %s | filecheck %s --check-prefix=SWISH

// CHECK-LABEL: tfg.func @swish_and_mish(
// ONEDNN-LABEL: tfg.func @swish_and_mish(
// SWISH-LABEL: tfg.func @swish_and_mish(
tfg.func @swish_and_mish() {
  %x, %x_ctl = Placeholder device("/device:CPU:0") name("x") : () -> (tensor<2xf32>)
  %gate, %gate_ctl = Sigmoid(%x) device("/device:CPU:0") name("gate") {T = f32} : (tensor<2xf32>) -> (tensor<2xf32>)
  // CHECK: Mul(
  // ONEDNN: _MklSwish(%Placeholder) {{.*}} name("swish")
  // SWISH: _MklSwish(%Placeholder)
  %swish, %swish_ctl = Mul(%x, %gate) device("/device:CPU:0") name("swish") {T = f32} : (tensor<2xf32>, tensor<2xf32>) -> (tensor<2xf32>)
  %soft, %soft_ctl = Softplus(%x) device("/device:CPU:0") name("soft") {T = f32} : (tensor<2xf32>) -> (tensor<2xf32>)
  %tanh, %tanh_ctl = Tanh(%soft) device("/device:CPU:0") name("tanh") {T = f32} : (tensor<2xf32>) -> (tensor<2xf32>)
  // ONEDNN: _MklFusedMish(%Placeholder) {{.*}} name("mish")
  // SWISH: Mul(
  %mish, %mish_ctl = Mul(%tanh, %x) device("/device:CPU:0") name("mish") {T = f32} : (tensor<2xf32>, tensor<2xf32>) -> (tensor<2xf32>)
  return
}

// CHECK-LABEL: tfg.func @batch_norm(
// ONEDNN-LABEL: tfg.func @batch_norm(
tfg.func @batch_norm() {
  %x, %x_ctl = Placeholder device("/device:CPU:0") name("x") : () -> (tensor<1x2x2x2xf32>)
  %p, %p_ctl = Placeholder device("/device:CPU:0") name("p") : () -> (tensor<2xf32>)
  %norm:5, %norm_ctl = FusedBatchNorm(%x, %p, %p, %p, %p) device("/device:CPU:0") name("norm") {T = f32, data_format = "NHWC", is_training = false} : (tensor<1x2x2x2xf32>, tensor<2xf32>, tensor<2xf32>, tensor<2xf32>, tensor<2xf32>) -> (tensor<1x2x2x2xf32>, tensor<2xf32>, tensor<2xf32>, tensor<2xf32>, tensor<2xf32>)
  // CHECK: Relu(
  // ONEDNN: _FusedBatchNormEx({{.*}} name("norm") {{.*}} num_side_inputs = 0
  // ONEDNN-NEXT: Identity(%_FusedBatchNormEx#0) {{.*}} name("relu")
  %relu, %relu_ctl = Relu(%norm#0) device("/device:CPU:0") name("relu") {T = f32} : (tensor<1x2x2x2xf32>) -> (tensor<1x2x2x2xf32>)
  return
}

// CHECK-LABEL: tfg.func @side_input(
tfg.func @side_input() {
  %x, %x_ctl = Placeholder device("/device:GPU:0") name("x") : () -> (tensor<1x2x2x2xf32>)
  %p, %p_ctl = Placeholder device("/device:GPU:0") name("p") : () -> (tensor<2xf32>)
  %norm:5, %norm_ctl = FusedBatchNorm(%x, %p, %p, %p, %p) device("/device:GPU:0") name("norm") {T = f32, data_format = "NHWC", is_training = false} : (tensor<1x2x2x2xf32>, tensor<2xf32>, tensor<2xf32>, tensor<2xf32>, tensor<2xf32>) -> (tensor<1x2x2x2xf32>, tensor<2xf32>, tensor<2xf32>, tensor<2xf32>, tensor<2xf32>)
  %sum, %sum_ctl = AddV2(%x, %norm#0) device("/device:GPU:0") name("sum") {T = f32} : (tensor<1x2x2x2xf32>, tensor<1x2x2x2xf32>) -> (tensor<1x2x2x2xf32>)
  // CHECK: _FusedBatchNormEx({{.*}}, %Placeholder) {{.*}} num_side_inputs = 1
  %relu, %relu_ctl = Relu(%sum) device("/device:GPU:0") name("relu") {T = f32} : (tensor<1x2x2x2xf32>) -> (tensor<1x2x2x2xf32>)
  return
}

// CHECK-LABEL: tfg.func @hashing(
tfg.func @hashing() {
  %x, %x_ctl = Placeholder device("/device:CPU:0") name("x") : () -> (tensor<2xi64>)
  %plain, %plain_ctl = AsString(%x) device("/device:CPU:0") name("plain") {T = i64, fill = "", width = -1} : (tensor<2xi64>) -> (tensor<2x!tf_type.string>)
  %padded, %padded_ctl = AsString(%x) device("/device:CPU:0") name("padded") {T = i64, fill = "", width = 4} : (tensor<2xi64>) -> (tensor<2x!tf_type.string>)
  // CHECK: _TensorToHashBucketFast(%Placeholder) {{.*}} name("first") {T = i64, num_buckets = 9
  %first, %first_ctl = StringToHashBucketFast(%plain) device("/device:CPU:0") name("first") {num_buckets = 9} : (tensor<2x!tf_type.string>) -> (tensor<2xi64>)
  // CHECK-NEXT: StringToHashBucketFast(
  %second, %second_ctl = StringToHashBucketFast(%padded) device("/device:CPU:0") name("second") {num_buckets = 9} : (tensor<2x!tf_type.string>) -> (tensor<2xi64>)
  return
}
