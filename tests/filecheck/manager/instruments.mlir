// RUN: tfg-opt %s -o %t --pass-pipeline='builtin.module(tfg.func(strip-debuginfo), canonicalize)' \
// RUN:   --mlir-print-ir-before-all --mlir-print-ir-after=canonicalize --mlir-pass-statistics --mlir-timing 2>&1 | filecheck %s
// RUN: tfg-opt -strip-debuginfo -mlir-print-debuginfo -mlir-print-op-generic < %s | filecheck %s --check-prefix=GENERIC

// CHECK: IR Dump Before strip-debuginfo
// CHECK-NEXT: tfg.func @f
// CHECK: IR Dump Before canonicalize
// CHECK-NEXT: module
// CHECK: NoOp
// CHECK: IR Dump After canonicalize
// CHECK-NOT: NoOp
// CHECK: Pass statistics report
// CHECK: (S) 1 unused nodes removed
// CHECK: Execution time report
// CHECK: %) strip-debuginfo
// CHECK-NEXT: %) canonicalize
// GENERIC: "tfg.NoOp"() {{.*}} loc(#loc)
// GENERIC: #loc = loc(unknown)
tfg.func @f() {
  %ctl = NoOp name("idle") loc("somewhere")
  return
}
