// RUN: tfg-opt --tfg-functional-to-region %s | filecheck %s

// CHECK: tfg.graph
// CHECK-NOT: Region
tfg.graph #tf_type.version<producer = 1, min_consumer = 0> {
  %x, %x_c = Placeholder : () -> (tensor<i32>)
  %a = Case(%x) {branches = [#tf_type.func<@plain, {}>, #tf_type.func<@absent, {}>]} : (tensor<i32>) -> ()
  %b = Case(%x) {branches = [#tf_type.func<@plain, {}>, #tf_type.func<@templated, {}>]} : (tensor<i32>) -> ()
  %c = Case(%x) {branches = [#tf_type.func<@compiled, {}>]} : (tensor<i32>) -> ()
  %d = Case(%x) {branches = [#tf_type.func<@derived, {}>]} : (tensor<i32>) -> ()
}
tfg.func @plain() -> () { return }
tfg.func generic @templated() -> () { return }
tfg.func @compiled() -> () attributes {_xla_compile_id = "cluster"} { return }
tfg.func @derived() -> () attributes {gradient = @plain} { return }
