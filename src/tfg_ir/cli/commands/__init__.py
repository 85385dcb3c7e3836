"""The commands of `tfg`. Each is a module that defines `command`, and is found by its name."""
