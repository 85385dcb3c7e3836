// RUN: tfg-opt %s | filecheck %s
// RUN: tfg-opt %s --mlir-print-op-generic | tfg-opt | filecheck %s
// RUN: tfg-opt %s --mlir-print-op-generic | filecheck %s --check-prefix=GENERIC
// RUN: tfg-opt %s --mlir-print-debuginfo | filecheck %s --check-prefix=PLACE

!scalar = tensor<f32>

// CHECK: tfg.func @double(%in2Fx: tensor<f32> {tfg.name = "in/x"})
// GENERIC: "tfg.func"() <{arg_attrs = [{tfg.name = "in/x"}, {}]
tfg.func @double(%x: !scalar {tfg.name = "in/x"}) -> (!scalar) {
  // CHECK: %AddV2, %ctl = AddV2(%in2Fx, %in2Fx) [%in2Fx.ctl] name("sum") {T = f32}
  // GENERIC: %0:2 = "tfg.AddV2"(%arg0, %arg0, %arg1) {T = f32, _mlir_name = "sum"}
  // PLACE: name("sum") {{.*}} loc(#loc2)
  %sum:2 = AddV2(%x, %x) [%x.ctl] name("sum") {T = f32}
      : (!scalar, !scalar) -> !scalar loc("model.py":3:7)
  // CHECK-NEXT: return(%AddV2) [%ctl {tfg.name = "done"}] : tensor<f32>
  return(%sum#0) [%sum#1 {tfg.name = "done"}] : !scalar
}
// PLACE: #loc2 = loc("model.py":3:7)
