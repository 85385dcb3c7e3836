// RUN: tfg-opt --canonicalize %s | filecheck %s
// RUN: tfg-opt --pass-pipeline='builtin.module(tfg.func(canonicalize))' %s | filecheck %s --check-prefix=NESTED

// CHECK-LABEL: tfg.func @f
// CHECK-NEXT: {
// CHECK-NEXT: name("awaited")
// CHECK-NEXT: return
// NESTED-LABEL: tfg.func @f
// NESTED: name("first")
// NESTED-NEXT: name("second")
// NESTED-NEXT: name("awaited")
tfg.func @f(%p: tensor<i1>) {
  %a, %c0 = Identity(%p) name("first") : (tensor<i1>) -> (tensor<i1>)
  %c1 = Assert(%a) name("second") : tensor<i1>
  %c2 = StatelessIf(%p) name("branch") {then_branch = #tf_type.func<@t, {}>, else_branch = #tf_type.func<@e, {}>} : tensor<i1>
  %c3 = NoOp name("awaited")
  return [%c3]
}

// CHECK-LABEL: tfg.graph
// CHECK-NEXT: name("unused")
tfg.graph #tf_type.version<producer = 42, min_consumer = 0> {
  %ctl = NoOp name("unused")
}
