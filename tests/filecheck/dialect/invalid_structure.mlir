// RUN: tfg-opt --split-input-file --verify-diagnostics %s

// expected-error @below {{'tfg.graph' op requires attribute 'version'}}
"tfg.graph"() ({^bb0:}) : () -> ()

// -----

// expected-error @below {{requires one region}}
"tfg.graph"() {version = #tf_type.version<producer = 1, min_consumer = 1>} : () -> ()

// -----

// expected-note @below {{see existing symbol definition here}}
tfg.func @twice() { return }
tfg.func @twice() { return }
// expected-error @above {{redefinition of symbol named 'twice'}}

// -----

// expected-error @below {{only contain attributes with dialect-prefixed names, found: 'bare'}}
module attributes {bare} {}

// -----

// expected-error @below {{arguments may only have dialect attributes}}
tfg.func @f(%x: tensor<f32> {bare}) { return }

// -----

// Each function gets its first fault reported.
// expected-error @below {{returned value #0, expected 'tensor<3xf32>' but got 'tensor<2xf32>'}}
tfg.func @shape(%x: tensor<2xf32>) -> (tensor<3xf32>) { return(%x) : tensor<2xf32> }
// expected-error-re @below {{expects {{[0-9]+}} returned values but tfg.return has 0}}
tfg.func @few() -> (tensor<f32>) { return }
// expected-error @below {{overflow the expected 0 returned value for function many}}
tfg.func @many(%x: tensor<f32>) { return(%x) : tensor<f32> }
tfg.func @fine(%x: tensor<2xf32>) -> (tensor<?xf32>) { return(%x) : tensor<2xf32> }

// -----

tfg.func @f() {
  return // expected-error {{must be the last operation in the parent block}}
  %ctl = NoOp
  return
}

// -----

// expected-error @+1 {{expects parent op 'tfg.func'}}
tfg.return

// -----

%x, %ctl = tfg.Source : () -> (tensor<f32>)
// expected-note @+1 {{required by region isolation constraints}}
"tfg.graph"() ({
  %done = "tfg.Sink"(%x) : (tensor<f32>) -> !tf_type.control
  // expected-error @-1 {{using value defined outside the region}}
}) {version = #tf_type.version<producer = 1, min_consumer = 1>} : () -> ()

// -----

tfg.func @f(%x: tensor<f32>) {
  // expected-error @+1 {{found non-control input in position #2 after control input in position #1}}
  %ctl = "tfg.Sink"(%x, %x.ctl, %x) : (tensor<f32>, !tf_type.control, tensor<f32>) -> !tf_type.control
  return
}

// -----

tfg.func @f() {
  // expected-error @+1 {{_mlir_device has empty value}}
  %ctl = "tfg.NoOp"() {_mlir_device = ""} : () -> !tf_type.control
  return
}
