// RUN: tfg-opt --tfg-functional-to-region %s | filecheck %s

// CHECK-LABEL: tfg.func @main
// CHECK: CaseRegion %x {
// CHECK-NEXT: ForRegion(%x) from %x to %x by %x {
// CHECK-NEXT: ^bb0(%[[I:.*]]: tensor<i32>, %[[V:.*]]: tensor<i32>, %{{.*}}: !tf_type.control, %[[T:.*]]: !tf_type.control):
// CHECK-NEXT: Add(%[[I]], %[[V]]) [%[[T]]] name("sum_tfg_inlined_loop_tfg_inlined_pick_0_0")
// CHECK: _mlir_name = "loop_tfg_inlined_pick_0"
// CHECK: branch_attrs = [{k = 1 : i64}]
// CHECK-SAME: #tfg.region_attrs<{is_stateful, sym_name = "branch", tf._kept} [] [{tfg.name = "out"}]>
// CHECK-NOT: StatelessCase
// CHECK: return
tfg.func @main(%x: tensor<i32> {tfg.name = "x"}) -> (tensor<i32>) {
  %y, %y_c = Case(%x, %x) name("pick") {branches = [#tf_type.func<@branch, {k = 1}>]} : (tensor<i32>, tensor<i32>) -> (tensor<i32>)
  %unused, %unused_c = StatelessCase(%x, %x) {branches = [#tf_type.func<@branch, {}>]} : (tensor<i32>, tensor<i32>) -> (tensor<i32>)
  return(%y) : tensor<i32>
}

tfg.func @branch(%a: tensor<i32>) -> (tensor<i32> {tfg.name = "out"}) attributes {is_stateful, lost, tf._kept} {
  %y, %y_c = For(%a, %a, %a, %a) name("loop") {body = #tf_type.func<@step, {}>} : (tensor<i32>, tensor<i32>, tensor<i32>, tensor<i32>) -> (tensor<i32>)
  return(%y) : tensor<i32>
}

tfg.func @step(%i: tensor<i32>, %v: tensor<i32>) -> (tensor<i32>) {
  %y, %y_c = Add(%i, %v) [%v.ctl] name("sum") : (tensor<i32>, tensor<i32>) -> (tensor<i32>)
  return(%y) : tensor<i32>
}
