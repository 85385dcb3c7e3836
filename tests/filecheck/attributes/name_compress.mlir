// RUN: tfg-opt --tfg-name-compress %s | filecheck %s

// CHECK: tfg.func @f(%A: tensor<i1> {tfg.name = "A"})
// CHECK-NEXT: -> (tensor<i1> {tfg.name = "B"})
tfg.func @f(%p: tensor<i1> {tfg.name = "p"}) -> (tensor<i1> {tfg.name = "out"}) {
  // CHECK: NoOp name("D")
  %c0 = NoOp name("E")
  // CHECK: NoOp name("E")
  // CHECK: {_mlir_name = "F"}
  %c1 = IfRegion %p then {
    %c2 = NoOp name("inner")
    yield
  } else {
    yield
  } {_mlir_name = "outer"} : (tensor<i1>) -> ()
  // CHECK: return(%A) [%{{.*}} {tfg.name = "C"}]
  return(%p) [%c0 {tfg.name = "done"}] : tensor<i1>
}
