"""The commands. They parse flags, call the library and render."""
