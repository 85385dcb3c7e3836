"""Facts about graphs: effects, frames, shapes and values."""
