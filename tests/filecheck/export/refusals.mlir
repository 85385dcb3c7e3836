// RUN: not tfg-translate --mlir-to-graphdef --split-input-file %s 2>&1 | filecheck %s

// CHECK: INVALID_ARGUMENT: Can't export graph with missing op-name
tfg.graph #tf_type.version<producer = 1, min_consumer = 0> {
  %ctl = NoOp
  %ctl_0 = NoOp [%ctl] name("after")
}

// -----

// CHECK: Can't export module with two different tfg.graph
tfg.graph #tf_type.version<producer = 1, min_consumer = 0> {
}
tfg.graph #tf_type.version<producer = 1, min_consumer = 0> {
}

// -----

// CHECK: argument is missing 'tfg.name'
tfg.func @f(%x: tensor<*xf32>) -> () {
  return
}

// -----

// CHECK: Op 'Custom' is neither registered nor a function
tfg.func @f() -> (tensor<*xf32> {tfg.name = "y"}) {
  %y, %ctl = Custom name("c") : () -> (tensor<*xf32>)
  return(%y) : tensor<*xf32>
}

// -----

// CHECK: UNIMPLEMENTED: Unhandled attribute kind for attribute
tfg.graph #tf_type.version<producer = 1, min_consumer = 0> {
  %ctl = NoOp name("a") {nested = {x = 1}}
}
