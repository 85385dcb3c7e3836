"""Time the plumbing that is written by hand beside the library call that could replace it.

Takes a large GraphDef, such as the chain.pb of models.py. Exits 1 if a ratio is below its target.
"""

import os
import subprocess
import sys
import tempfile
import time
from unittest.mock import patch

import numpy as np
from google.protobuf import text_format

from tfg_ir.codec import entries
from tfg_ir.formats.checkpoint.storage import checksum
from tfg_ir.ir.tensors import Tensor, tensor_taking
from tfg_ir.proto import message, parse
from tfg_ir.proto.text_parser import parse_text
from tfg_ir.proto.wire import delimited


def seconds_of_call(function, *arguments):
    start = time.process_time()
    function(*arguments)
    return time.process_time() - start


def seconds_of_process(code, *arguments):
    child = subprocess.Popen([sys.executable, "-c", code, *arguments], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    assert status == 0, code
    return usage.ru_utime + usage.ru_stime


def seconds_of_names(string_tag):
    names = [delimited(2, b"layer_%d/kernel" % i) for i in range(10_000)]
    encoded = [delimited(1, b"shared_name") + delimited(2, name) for name in names]
    with patch.object(entries, "_STRING_TAG", string_tag):
        return seconds_of_call(list, map(entries.read_entry, encoded))


def weight_jobs():
    """Yield the jobs that stand for freezing a model with 100 MiB of weights."""
    chunks = [os.urandom(2**22) for _ in range(25)]
    yield (
        "Read 10,000 names of variables",
        1.2,
        lambda: seconds_of_names(entries._STRING_TAG),
        lambda: seconds_of_names(None),
    )
    yield (
        "Checksum 100 MiB where it lies",
        1.1,
        lambda: seconds_of_call(checksum, *map(memoryview, chunks)),
        lambda: seconds_of_call(checksum, *(memoryview(chunk)[1:] for chunk in chunks)),
    )
    arrays = [np.frombuffer(chunk, np.int32) for chunk in chunks]
    yield (
        "Scale 100 MiB of weights into constants",
        1.2,
        lambda: seconds_of_call(list, (tensor_taking(array * 2) for array in arrays)),
        lambda: seconds_of_call(list, (Tensor.of(array * 2) for array in arrays)),
    )


def jobs(path, out):
    """Yield each job's title, target, and a measurement of ours and of the library's."""
    with open(path, "rb") as file:
        graph = parse("GraphDef", file.read())
    del graph.node[10_000:]
    text = text_format.MessageToString(graph)
    yield (
        "Parse a text proto of 10,000 nodes",
        3,
        lambda: seconds_of_call(parse_text, text, "GraphDef"),
        lambda: seconds_of_call(text_format.Parse, text, message("GraphDef")()),
    )
    tfg = "from tfg_ir.cli.main import main; main()"
    convert = ["convert", path, "-o", out]
    yield (
        "Convert it all, leaving by os._exit",
        1.05,
        lambda: seconds_of_process(tfg, *convert),
        lambda: seconds_of_process(f"import os, sys; os._exit = sys.exit; {tfg}", *convert),
    )
    info = ["info", os.path.join(os.path.dirname(__file__), "..", "examples", "classifier")]
    yield (
        "tfg info, without importing rich",
        1.1,
        lambda: seconds_of_process(tfg, *info),
        lambda: seconds_of_process(f"import rich.table, rich.progress; {tfg}", *info),
    )
    yield from weight_jobs()


if __name__ == "__main__":
    is_behind = False
    with tempfile.TemporaryDirectory() as folder:
        for title, target, *sides in jobs(sys.argv[1], os.path.join(folder, "out.pb")):
            ours, theirs = map(min, zip(*([side() for side in sides] for _ in range(3))))
            print(f"| {title} | {ours:.3f} / {theirs:.3f} | {theirs / ours:.2f}x | {target}x |")
            is_behind |= theirs / ours < target
    sys.exit(is_behind)
