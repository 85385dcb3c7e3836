// RUN: tfg-opt --tfg-region-to-functional %s | filecheck %s --check-prefixes=CHECK,PLAIN
// RUN: tfg-opt --tfg-region-to-functional=force-control-capture %s | filecheck %s --check-prefixes=CHECK,FORCED

// CHECK-LABEL: tfg.func @main
// CHECK: While(%x, %limit) name("w")
// PLAIN: CaseRegion
// FORCED: %[[CARRIER:[^ ]*]], %{{.*}} = Const [%{{.*}}] name("c_mlir_const_capture_0")
// FORCED-NEXT: Case(%x, %[[CARRIER]]) name("c")
tfg.func @main(%x: tensor<i32> {tfg.name = "x"}, %limit: tensor<i32> {tfg.name = "limit"}) -> (tensor<i32>) {
  %w, %w_c = WhileRegion(%x) {
  ^bb0(%i: tensor<i32>, %i_c: !tf_type.control):
    %more, %more_c = Less(%i, %limit) name("more") : (tensor<i32>, tensor<i32>) -> (tensor<i1>)
    condition %more : tensor<i1> (%i) : tensor<i32>
  } do {
  ^bb0(%i: tensor<i32>, %i_c: !tf_type.control):
    %next, %next_c = Square(%i) name("next") : (tensor<i32>) -> (tensor<i32>)
    yield(%next) [%next_c] : tensor<i32>
  } {_mlir_name = "w", parallel_iterations = 1 : i64,
     body_region_attrs = #tfg.region_attrs<{sym_name = "old", tf._kept} [{tfg.name = "i"}] [{}]>} : (tensor<i32>) -> tensor<i32>
  %barrier = NoOp
  %c = CaseRegion %x { yield [%barrier] } {_mlir_name = "c"} : (tensor<i32>) -> ()
  return(%w) [%c] : tensor<i32>
}

// CHECK-LABEL: tfg.func @while_cond_function(%x:
// CHECK: Less(%x, %limit)
// CHECK-LABEL: tfg.func @old_tfg_region_specialized_w_1(%i:
// CHECK: attributes {tf._kept}
// CHECK: return(%Square, %limit) [%ctl {tfg.name = "next_tfg_result_1"}]
// FORCED: tfg.func @case_function_0(%c_mlir_const_capture_0_tfg_result_0:
