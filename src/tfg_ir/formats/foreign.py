"""Files that people take for TensorFlow graphs: what each is, and what to do about it."""

from __future__ import annotations

import os
import re
from itertools import islice

from tfg_ir.errors import BareCheckpointError, FormatError
from tfg_ir.formats.checkpoint.table import MAGIC
from tfg_ir.messages import command, option
from tfg_ir.proto.wire import DELIMITED, VARINT, Buffer, scan

CHUNKED = (
    "this is a chunked SavedModel (.cpb), which TensorFlow writes for graphs over 2 GiB and "
    "tfg does not read; export it with its weights as variables, not as constants"
)
_EXPORT = "load it in Keras, call model.export('folder') and give that folder"
_KERAS = f"this is a Keras .keras archive, which holds layers but no graph; {_EXPORT}"
_ORIGINAL = "not a TensorFlow graph; give the model that it was converted from"
_UNPACK = "unpack it and give the model inside"

_BY_FIRST_BYTES = (
    (rb"\x89HDF\r\n", f"this is an HDF5 file, such as a Keras .h5 model; {_EXPORT}"),
    (rb"(?s:....)TFL3", f"this is a TensorFlow Lite (TFLite) model, {_ORIGINAL}"),
    (rb"PK\x03\x04(?s:.{26})(?:metadata\.json|config\.json|model\.weights\.h5)", _KERAS),
    (rb"PK\x03\x04(?s:.{26,200})data\.pkl", "this is a PyTorch model, not a TensorFlow graph"),
    (rb"PK(?:\x03\x04|\x05\x06)", f"this is a zip archive; {_UNPACK}"),
    (rb"\x1f\x8b", f"this is a gzip archive; {_UNPACK}"),
    (rb"[^\n](?s:.{256})ustar[\x00 ]", f"this is a tar archive; {_UNPACK}"),
    (rb"\x83\xaf\x70\xd1", CHUNKED),
)
_BY_FIRST_WORDS = (
    (r"\Z", "the file has only white space; download or export the model again"),
    (
        r"version https://(?:git-lfs|hawser)",
        "this is a Git LFS pointer, not the model; run `git lfs pull` in its repository",
    ),
    (
        r"(?i:<(?:!doctype|!--|html|head|body|meta|script|\?xml))",
        "this is an HTML or XML page, not the model; download the raw file instead",
    ),
    (
        r'\{\s*"',
        "this is JSON, such as a TensorFlow.js model or a Keras configuration; give the "
        "SavedModel or GraphDef that it was made from",
    ),
)
_STATE_FILE = re.compile(r"\s*(?:model_checkpoint_path|all_model_checkpoint_paths)\s*:")
_SHARD = re.compile(r"\.data-\d{5}-of-\d{5}\Z")
_BESIDE_THE_MODEL = ("fingerprint.pb", "keras_metadata.pb", "tfhub_module.pb")


def bare_checkpoint(file: str | None) -> BareCheckpointError:
    return BareCheckpointError(
        "this is a bare checkpoint, which holds the values of variables but no graph; give the "
        f"SavedModel folder or the .meta file, or give {command('freeze')} a GraphDef with "
        f"{option('checkpoint')}",
        file=file,
    )


def refuse_foreign_bytes(data: bytes, name: str | None) -> None:
    """Raise an error that says what the data is, if it is known to be no model of ours."""
    if not data:
        raise FormatError("the file is empty; download or export the model again", file=name)
    if data.endswith(MAGIC) or _SHARD.search(name or ""):
        raise bare_checkpoint(name)
    if os.path.basename(name or "") in _BESIDE_THE_MODEL:
        raise FormatError(
            "this is a side file of a model; give the folder that it is in", file=name
        )
    for magic, explanation in _BY_FIRST_BYTES:
        if re.match(magic, data):
            raise FormatError(explanation, file=name)
    if _is_onnx(data):
        raise FormatError(f"this is an ONNX model, {_ORIGINAL}", file=name)


def refuse_foreign_text(text: str, name: str | None) -> None:
    """Raise an error that says what the text is, if it is known to be no model of ours."""
    if _STATE_FILE.match(text):
        raise bare_checkpoint(name)
    for pattern, explanation in _BY_FIRST_WORDS:
        if re.match(rf"\s*+(?:{pattern})", text):
            raise FormatError(explanation, file=name)


def _is_onnx(data: Buffer) -> bool:
    """Return whether the data is an ONNX model, which starts with a version number, as a SavedModel
    does, but has its graph in field 7."""
    try:
        fields = [(field.number, field.wire_type) for field in islice(scan(data), 8)]
    except FormatError:
        return False
    return fields[0] == (1, VARINT) and (7, DELIMITED) in fields
