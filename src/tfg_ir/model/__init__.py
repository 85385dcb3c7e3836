"""Whole models: loading, saving, and the facade that users hold."""
