// RUN: tfg-opt --tfg-cf-sink %s | filecheck %s

// CHECK-LABEL: tfg.func @main
// CHECK: name("both")
// CHECK-NEXT: name("stateful")
// CHECK-NEXT: name("unknown")
// CHECK-NEXT: IfRegion
// CHECK-NEXT: name("first_tfg_cf_sunk_if")
// CHECK-NEXT: name("second_tfg_cf_sunk_if")
// CHECK-NEXT: yield
tfg.func @main(%x: tensor<i32>, %p: tensor<i1>) -> (tensor<i32>) {
  %both, %both_c = Neg(%x) name("both") : (tensor<i32>) -> (tensor<i32>)
  %first, %first_c = Abs(%both) name("first") : (tensor<i32>) -> (tensor<i32>)
  %second, %second_c = Add(%first, %first) name("second") : (tensor<i32>, tensor<i32>) -> (tensor<i32>)
  %random, %random_c = RandomUniformInt(%x, %x, %x) name("stateful") : (tensor<i32>, tensor<i32>, tensor<i32>) -> (tensor<i32>)
  %unknown = Custom name("unknown")
  %y, %y_c = IfRegion %p then {
    yield(%second) [%random_c, %unknown] : tensor<i32>
  } else {
    yield(%both) : tensor<i32>
  } {_mlir_name = "if"} : (tensor<i1>) -> tensor<i32>
  return(%y) : tensor<i32>
}
