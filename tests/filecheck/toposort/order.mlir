// RUN: tfg-opt --pass-pipeline='builtin.module(tfg.graph(tfg-toposort))' %s | filecheck %s

// A cycle comes first. Then the readers of the last result lead, those above it from the last up.
// CHECK: name("cycle_1")
// CHECK-NEXT: name("cycle_2")
// CHECK-NEXT: name("source")
// CHECK-NEXT: name("waits")
// CHECK-NEXT: name("above_2")
// CHECK-NEXT: name("above_1")
// CHECK-NEXT: name("below_1")
// CHECK-NEXT: name("below_2")
tfg.graph #tf_type.version<producer = 1, min_consumer = 0> {
  %a = Use(%x) name("above_1") : tensor<i32>
  %b = Use(%x) name("above_2") : tensor<i32>
  %x, %x_c = Source name("source") : () -> (tensor<i32>)
  %c = Use(%x) name("below_1") : tensor<i32>
  %d = Use(%x) name("below_2") : tensor<i32>
  %e = NoOp [%x_c] name("waits")
  %f = NoOp [%g] name("cycle_1")
  %g = NoOp [%f] name("cycle_2")
}
