"""What is known about each op: its definition, its shape rule and its kernel."""
