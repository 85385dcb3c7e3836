// RUN: tfg-opt --tfg-lower-func-to-graph --split-input-file --verify-diagnostics %s

// expected-error @below {{missing version attribute}}
tfg.func @_mlir_lifted_graph() { return }

// -----

// expected-error @below {{can't find the associated operation: gone}}
tfg.func @_mlir_lifted_graph(%x: tensor<f32> {tfg.lifted_value_attr = ["gone", 0 : index]})
    attributes {tfg.lifted_graph_version = #tf_type.version<producer = 1, min_consumer = 0>} {
  return
}
