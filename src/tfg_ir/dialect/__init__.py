"""The TFG dialect: graphs, functions, control flow, the builder and the verifier."""
