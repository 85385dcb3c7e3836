"""The least that freezing must do:  python benchmarks/bare.py SAVED_MODEL OUT

It reads the checkpoint, computes its checksum and writes as many bytes. It parses nothing.
"""

import sys
from pathlib import Path

import google_crc32c

if __name__ == "__main__":
    source, target = map(Path, sys.argv[1:])
    checksum = google_crc32c.Checksum()
    with target.open("wb") as out:
        for shard in sorted(source.glob("variables/*.data-*")):
            with shard.open("rb") as stream:
                while block := stream.read(2**20):
                    checksum.update(block)
                    out.write(block)
