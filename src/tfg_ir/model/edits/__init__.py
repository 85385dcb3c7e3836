"""What `tfg edit`, `tfg extract` and `tfg join` do to a whole model."""
