"""Types, attributes, tensors, operations and their containers."""
