"""The least that freezing must do:  python benchmarks/bare.py SAVED_MODEL OUT [--imports]

It reads the checkpoint, computes its checksum, writes as many bytes, and flushes them to the disk
before they replace OUT. It parses nothing. `--imports` also loads the libraries that tfg needs.
"""

import os
import sys
from importlib import import_module
from pathlib import Path

import google_crc32c

if __name__ == "__main__":
    source, target = map(Path, sys.argv[1:3])
    for name in ("click", "google.protobuf.message_factory", "numpy") * ("--imports" in sys.argv):
        import_module(name)
    checksum, temporary = google_crc32c.Checksum(), target.with_suffix(".tmp")
    with temporary.open("wb") as out:
        for shard in sorted(source.glob("variables/*.data-*")):
            with shard.open("rb") as stream:
                while block := stream.read(2**20):
                    checksum.update(block)
                    out.write(block)
        out.flush()
        os.fsync(out.fileno())
    temporary.replace(target)
    os._exit(0)
