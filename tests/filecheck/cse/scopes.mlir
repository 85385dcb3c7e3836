// RUN: tfg-opt --tfg-cse %s | filecheck %s
// RUN: tfg-opt --cse %s | filecheck %s --check-prefix=NAMED

// CHECK: name("in_graph")
// CHECK-NEXT: name("also_in_graph")
tfg.graph #tf_type.version<producer = 1, min_consumer = 0> {
  %a = NoOp name("in_graph")
  %b = NoOp name("also_in_graph")
}

// CHECK-LABEL: tfg.func @main
// CHECK: name("a")
// CHECK-NEXT: name("elsewhere")
// CHECK-NEXT: Custom(%Neg)
// CHECK-NEXT: Custom(%Neg)
// CHECK-NEXT: IfRegion
// CHECK-NEXT: name("then")
// CHECK: name("else")
// NAMED: name("a")
// NAMED-NEXT: name("b")
// NAMED-NEXT: name("elsewhere")
tfg.func @main(%x: tensor<i32>, %p: tensor<i1>) -> (tensor<i32>) {
  %a, %a_c = Neg(%x) name("a") : (tensor<i32>) -> (tensor<i32>)
  %b, %b_c = Neg(%x) name("b") : (tensor<i32>) -> (tensor<i32>)
  %c, %c_c = Neg(%x) name("b") : (tensor<i32>) -> (tensor<i32>)
  %d, %d_c = Neg(%x) device("/cpu:0") name("elsewhere") : (tensor<i32>) -> (tensor<i32>)
  %e = Custom(%b) : tensor<i32>
  %f = Custom(%c) : tensor<i32>
  %y, %y_c = IfRegion %p then {
    %t, %t_c = Abs(%x) name("then") : (tensor<i32>) -> (tensor<i32>)
    yield(%t) : tensor<i32>
  } else {
    %t, %t_c = Abs(%x) name("else") : (tensor<i32>) -> (tensor<i32>)
    yield(%t) : tensor<i32>
  } : (tensor<i1>) -> tensor<i32>
  return(%y) : tensor<i32>
}
