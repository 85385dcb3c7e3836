"""Fuzzers. For bad input, anything but a `tfg_ir.Error` in good time is a bug.

python -m fuzz.seeds SEEDS                         # needs TensorFlow
python -m fuzz.parsers text SEEDS -max_total_time=60   # needs atheris; libFuzzer's flags
python -m fuzz.models SEEDS FIRST COUNT            # damaged models, through every command
"""
