// RUN: tfg-opt --tfg-lift-graph-to-func='feeds=pair,pair,typo fetches=sum control_rets=log' %s | filecheck %s
// RUN: tfg-opt --tfg-lift-graph-to-func='feeds=pair fetches=sum' --tfg-lower-func-to-graph %s | filecheck %s --check-prefix=BACK

// CHECK: tfg.func @_mlir_lifted_graph(%pair_0: tensor<f32> {tfg.lifted_value_attr = ["pair", 0 : index], tfg.name = "pair_0"},
// CHECK-NEXT: %pair_1: tensor<f32> {tfg.lifted_value_attr = ["pair", 1 : index], tfg.name = "pair_1"})
// CHECK-NEXT: -> (tensor<f32> {tfg.name = "sum_0"})
// CHECK-NEXT: tfg.lifted_graph_version = #tf_type.version<producer = 42, min_consumer = 7>
// CHECK: %[[SUM:.*]], %{{.*}} = AddV2(%pair_0, %pair_1)
// CHECK-NEXT: %[[LOG:.*]] = Log
// CHECK-NEXT: return(%[[SUM]]) [%[[LOG]]]
// BACK: tfg.graph #tf_type.version<producer = 42, min_consumer = 7>
// BACK: AddV2(%Pair#0, %Pair#1)
// BACK-NOT: return
tfg.graph #tf_type.version<producer = 42, min_consumer = 7> {
  %p:2, %c0 = Pair name("pair") : () -> (tensor<f32>, tensor<f32>)
  %s, %c1 = AddV2(%p#0, %p#1) name("sum") : (tensor<f32>, tensor<f32>) -> (tensor<f32>)
  %c2 = Log name("log")
}
