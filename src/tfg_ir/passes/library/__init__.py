"""The built-in passes. The pass `a-b` is declared in the module `a_b`, and found by that name."""
