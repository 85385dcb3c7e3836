"""TensorFlow's graph IR in Python."""
