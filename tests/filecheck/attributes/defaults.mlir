// RUN: tfg-opt --tfg-add-default-attrs %s | filecheck %s --check-prefix=ADD
// RUN: tfg-opt --tfg-strip-default-attrs %s | filecheck %s --check-prefix=STRIP
// RUN: tfg-opt --tfg-drop-unregistered-output-shapes=skip=tfg.Custom %s | filecheck %s --check-prefix=DROP

tfg.func @f(%x: tensor<f32>) {
  // ADD: name("leaky") {T = f32, _output_shapes = [#tf_type.shape<>], alpha = 2.000000e-01 : f32}
  // STRIP: name("leaky") {_output_shapes = [#tf_type.shape<>]}
  // DROP: name("leaky") {T = f32}
  %a, %c0 = LeakyRelu(%x) name("leaky") {T = f32, _output_shapes = [#tf_type.shape<>]} : (tensor<f32>) -> (tensor<f32>)
  // ADD: name("steep") {T = f32, alpha = 5.000000e-01 : f32}
  // STRIP: name("steep") {alpha = 5.000000e-01 : f32}
  %b, %c1 = LeakyRelu(%x) name("steep") {alpha = 0.5 : f32} : (tensor<f32>) -> (tensor<f32>)
  // STRIP: parallel_iterations = 10
  %c2 = While name("loop") {body = #tf_type.func<@b, {}>, cond = #tf_type.func<@c, {}>, parallel_iterations = 10}
  // DROP: name("custom") {_output_shapes = []}
  %c3 = Custom name("custom") {_output_shapes = []}
  return
}
