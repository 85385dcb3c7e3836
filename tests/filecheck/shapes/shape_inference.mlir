// RUN: tfg-opt --tfg-shape-inference=graph-version=1000 %s | filecheck %s

// The result type follows the body; the argument keeps its type.
// CHECK-LABEL: tfg.func @hinted(%x: tensor<*xf32>
// CHECK: -> (tensor<6x2xf32>
tfg.func @hinted(%x: tensor<*xf32> {tfg.name = "x", tf._output_shapes = [#tf_type.shape<6x2>]})
    -> (tensor<*xf32> {tfg.name = "y"}) {
  // A node that stands before its input is refined too.
  // CHECK: name("early") {{.*}} -> (tensor<6x2xf32>)
  %early, %c0 = Tanh(%late) name("early") {T = f32} : (tensor<*xf32>) -> (tensor<*xf32>)
  %late, %c1 = Relu(%x) name("late") {T = f32} : (tensor<*xf32>) -> (tensor<*xf32>)
  // CHECK: name("kept") {{.*}} -> (tensor<?x5xf32>)
  %kept, %c2 = Custom(%x) name("kept") : (tensor<*xf32>) -> (tensor<?x5xf32>)
  // CHECK: name("merged") {{.*}} -> (tensor<3x5xf32>)
  %merged, %c3 = Neg(%kept) name("merged") {T = f32} : (tensor<?x5xf32>) -> (tensor<3x?xf32>)
  // A missing attribute does not take its default.
  // CHECK: name("bare") {{.*}} -> (tensor<*xf32>)
  %bare, %c4 = MatMul(%kept, %kept) name("bare") {T = f32} : (tensor<?x5xf32>, tensor<?x5xf32>) -> (tensor<*xf32>)
  // Nor is anything inferred from a node that has no name.
  // CHECK: name("orphan") {{.*}} -> (tensor<*xf32>)
  %nameless, %c5 = Neg(%x) {T = f32} : (tensor<*xf32>) -> (tensor<*xf32>)
  %orphan, %c6 = Neg(%nameless) name("orphan") {T = f32} : (tensor<*xf32>) -> (tensor<*xf32>)
  return(%early) : tensor<*xf32>
}
