// RUN: tfg-translate --mlir-to-graphdef %s | filecheck %s

// CHECK: control_output: "done"
// CHECK: input: "x"
// CHECK-NEXT: input: "^x"
// CHECK: original_node_names: "old"
// CHECK-NEXT: original_func_names: "caller"
// CHECK: value: "parts:idx:0"
// CHECK: control_ret {
// CHECK-NEXT: key: "done"
// CHECK-NEXT: value: "parts"
// CHECK: arg_attr {
// CHECK: key: "_user_specified_name"
// CHECK: gradient_func: "g"
tfg.func @f(%x: tensor<*xf32> {tfg.name = "x", tf._user_specified_name = "input"})
    -> (tensor<*xi32> {tfg.name = "y"}) attributes {gradient = @g} {
  %parts:2, %ctl = Unique(%x) [%x.ctl] name("parts") {T = f32} : (tensor<*xf32>) -> (tensor<*xf32>, tensor<*xi32>) loc("old@caller")
  return(%parts#1) [%ctl {tfg.name = "done"}] : tensor<*xi32>
}
