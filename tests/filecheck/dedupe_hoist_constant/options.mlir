// RUN: tfg-opt --tfg-dedupe-hoist-constant %s | filecheck %s
// RUN: tfg-opt --tfg-dedupe-hoist-constant=assume-strict-calls %s | filecheck %s --check-prefix=STRICT
// RUN: tfg-opt --tfg-dedupe-hoist-constant=max-size=2 %s | filecheck %s --check-prefix=SMALL

// CHECK: Const name("a")
// CHECK-NEXT: Identity(%Const) [%ctl] name("const_dedupe_hoist/b")
// CHECK-NEXT: PartitionedCall(%Identity)
// STRICT: Const name("a")
// STRICT-NEXT: PartitionedCall(%Const)
// SMALL: Const [%ctl] name("a")
// SMALL-NEXT: Const [%ctl] name("b")
tfg.graph #tf_type.version<producer = 1, min_consumer = 0> {
  %go = NoOp
  %a, %a_c = Const [%go] name("a") {dtype = i32, value = dense<7> : tensor<3xi32>} : () -> (tensor<3xi32>)
  %b, %b_c = Const [%go] name("b") {dtype = i32, value = dense<[7, 7, 7]> : tensor<3xi32>} : () -> (tensor<3xi32>)
  %call = PartitionedCall(%b) {f = #tf_type.func<@f, {}>} : tensor<3xi32>
}
tfg.func @f(%x: tensor<3xi32>) -> () { return }
