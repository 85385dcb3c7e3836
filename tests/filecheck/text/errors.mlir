// RUN: tfg-opt %s --split-input-file --verify-diagnostics

tfg.func @undefined() {
  // expected-error @+1 {{use of undeclared SSA value name '%gone'}}
  return [%gone]
}

// -----

tfg.func @shadowing(%p: tensor<i32>) {
  %c = CaseRegion %p {
    // expected-error @+1 {{redefinition of SSA value '%p'}}
    %p = NoOp
    yield
  } : (tensor<i32>) -> ()
  return
}

// -----

// expected-error @+2 {{invalid kind of type specified}}
// expected-error @+1 {{invalid resource type}}
module attributes {a.handle = !tf_type.resource<i32>} {}

// -----

// expected-error @+1 {{values were elided}}
module attributes {a.weights = dense_resource<__elided__> : tensor<512xf32>} {}
