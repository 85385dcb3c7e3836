"""Files as people have them."""

import gzip
import io
import shutil
import tarfile
import zipfile

import pytest
import tensorflow as tf
from google.protobuf import text_format
from support.containers import GRAPH_TEXT, canonical, graph_def, read_saved_model, v1

import tfg_ir
from tfg_ir.errors import FormatError, NotFoundError
from tfg_ir.formats.detect import detect_format
from tfg_ir.formats.table import output_format

SPELLINGS = {
    "plain": lambda text, comment: text.encode(),
    "bom": lambda text, comment: text.encode("utf-8-sig"),
    "utf-16": lambda text, comment: text.encode("utf-16"),
    "utf-16 without a mark": lambda text, comment: text.encode("utf-16-be"),
    "crlf": lambda text, comment: text.replace("\n", "\r\n").encode(),
    "cr": lambda text, comment: f"{comment} a\n{text}".replace("\n", "\r").encode(),
    "comments": lambda text, comment: f"\n\n{comment} caf\xe9\n\n{text}\n\n".encode("latin-1"),
    "long comments": lambda text, comment: (f"{comment} node: x\n" * 10_000 + text).encode(),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
@pytest.mark.parametrize(("format", "comment"), [("graphdef-text", "#"), ("mlir", "//")])
def test_text_is_read_however_it_was_saved(tmp_path, format, comment, spelling):
    clean = tfg_ir.load(graph_def()).to_bytes(format)
    path = tmp_path / "mod\xe8le final.PB"
    path.write_bytes(SPELLINGS[spelling](clean.decode(), comment))
    model = tfg_ir.load(path)
    assert model.format == format
    assert model.to_bytes(format) == clean


def test_each_message_is_told_by_content(tf1_model):
    saved = read_saved_model(tf1_model)
    meta = saved.meta_graphs[0]
    graph = meta.graph_def
    library = read_saved_model(tf1_model).meta_graphs[0].graph_def
    library.Clear()
    library.library.function.add().signature.name = "f"
    cases = [
        (saved, "saved-model"),
        (type(saved)(meta_graphs=[meta]), "saved-model"),
        (meta, "metagraph"),
        (type(meta)(graph_def=graph), "metagraph"),
        (type(meta)(graph_def=graph_def(), meta_info_def={"tags": ["serve"]}), "metagraph"),
        (graph, "graphdef"),
        (library, "graphdef"),
        (v1.GraphDef(versions={"producer": 27}), "graphdef"),
        (v1.GraphDef(node=[{"name": "module/" + "x" * 20, "op": "NoOp"}]), "graphdef"),
    ]
    for proto, format in cases:
        assert detect_format(proto.SerializeToString())[0] == format
        assert detect_format(text_format.MessageToBytes(proto))[0] == f"{format}-text"


def zipped(name):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        archive.writestr(name, "{}")
    return stream.getvalue()


def tarred():
    stream = io.BytesIO()
    with tarfile.open(fileobj=stream, mode="w") as archive:
        archive.addfile(tarfile.TarInfo("saved_model.pb"))
    return stream.getvalue()


FOREIGN = {
    "empty": b"",
    "white space": b" \n\n",
    "cut short": graph_def().SerializeToString()[:-20],
    "Git LFS pointer": b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n",
    "HTML": b"\n\n<!DOCTYPE html><html></html>",
    "zip archive": zipped("saved_model.pb"),
    "gzip archive": gzip.compress(b"x"),
    "tar archive": tarred(),
    "Keras .keras": zipped("metadata.json"),
    "Keras .h5": b"\x89HDF\r\n\x1a\n" + bytes(40),
    "TFLite": b"\x1c\0\0\0TFL3" + bytes(40),
    "ONNX": b"\x08\x07\x12\x07pytorch\x3a\x03\x12\x01g\x42\x02\x10\x0b",
    "JSON": b'{"format": "graph-model"}',
    "bare checkpoint": b'model_checkpoint_path: "model.ckpt"\n',
    "text is not a GraphDef": b"Dear reader,\n",
    "binary data is not a GraphDef": bytes(range(256)),
}


@pytest.mark.parametrize("kind", FOREIGN)
def test_other_files_are_named_for_what_they_are(tmp_path, kind):
    path = tmp_path / "model.pb"
    path.write_bytes(FOREIGN[kind])
    with pytest.raises(FormatError) as caught:
        tfg_ir.load(path)
    assert kind in caught.value.message
    assert caught.value.file == str(path)


@pytest.mark.parametrize("name", ["", "variables", "variables.index", "*.data-*"])
def test_a_bare_checkpoint_is_named(tf2_model, name):
    folder = tf2_model / "variables"
    with pytest.raises(FormatError, match="bare checkpoint"):
        tfg_ir.load(next(folder.glob(name)) if "*" in name else folder / name)


def test_a_saved_model_that_is_cut_short_is_named(tf2_model):
    data = (tf2_model / "saved_model.pb").read_bytes()
    for size in (2, 100, len(data) // 2, len(data) - 1):
        with pytest.raises(FormatError, match="cut short"):
            tfg_ir.load(data[:size])


def test_a_chunked_saved_model_is_refused(tmp_path):
    (tmp_path / "saved_model.cpb").write_bytes(b"x")
    with pytest.raises(FormatError, match="chunked"):
        tfg_ir.load(tmp_path)


def test_the_proto_may_stand_for_its_folder(tf2_model):
    assert tfg_ir.load(tf2_model / "saved_model.pb").info() == tfg_ir.load(tf2_model).info()


def test_the_newest_version_is_taken(tfg, tf1_model, tf2_model, tmp_path):
    shutil.move(tf1_model, tmp_path / "served" / "9")
    shutil.move(tf2_model, tmp_path / "served" / "10")
    (tmp_path / "served" / "11").mkdir()
    status, out, err = tfg("info", tmp_path / "served")
    assert status == 0
    assert "using the newest, 10" in err
    assert "train" not in out


def test_a_mistyped_path_gets_a_suggestion(graph_file):
    with pytest.raises(FormatError, match=r"did you mean 'graph\.pb'"):
        tfg_ir.load(graph_file.with_name("grpah.pb"))
    with pytest.raises(FormatError, match=r"name one of the models in it: 'graph\.pb'"):
        tfg_ir.load(graph_file.parent)


def test_metagraphs_are_chosen_by_tags(tf1_model):
    model = tfg_ir.load(tf1_model)
    assert model.tag_sets == [("serve",), ("train", "gpu")]
    assert "serving_default" in model.signatures
    assert tfg_ir.load(tf1_model, tags="gpu,train").signatures == {}
    with pytest.raises(NotFoundError, match="the tag sets are: 'serve', 'train,gpu'"):
        model.select(["train"])


def test_protos_go_to_and_from_tensorflow(tf1_model):
    saved = read_saved_model(tf1_model)
    for proto in (saved, saved.meta_graphs[0], saved.meta_graphs[0].graph_def):
        back = tfg_ir.load(proto).to_proto()
        assert type(back) is type(proto)
        assert canonical(back) == canonical(proto)
    with pytest.raises(FormatError, match="as_graph_def"):
        tfg_ir.load(tf.Graph())


OP_LIST = """op { name: "Pair" input_arg { name: "x" type: DT_FLOAT }
  output_arg { name: "a" type: DT_INT32 } output_arg { name: "b" type: DT_BOOL } }"""


@pytest.mark.parametrize("source", ["text", "binary", "stripped_op_list"])
def test_custom_ops_take_their_definitions(tmp_path, source):
    meta = v1.MetaGraphDef(graph_def=graph_def(GRAPH_TEXT + 'node {name:"p" op:"Pair" input:"x"}'))
    op_list = text_format.Parse(OP_LIST, meta.meta_info_def.stripped_op_list)
    path = tmp_path / "ops"
    path.write_bytes(OP_LIST.encode() if source == "text" else op_list.SerializeToString())
    if source == "stripped_op_list":
        model = tfg_ir.load(meta)
    else:
        model = tfg_ir.load(meta.graph_def, op_list=path)
    assert [value.dtype.name for value in model.graph["p"].outputs] == ["int32", "bool"]


def test_the_suffix_gives_the_output_format():
    names = ["a.PB", "a.pbtxt", "a.meta", "a.mlir", "a", "net_1.0", "a.b/"]
    assert [output_format(name) for name in names] == [
        *("graphdef", "graphdef-text", "metagraph", "mlir"),
        *["saved-model"] * 3,
    ]
    assert output_format("a.pb", "mlir") == "mlir"
    with pytest.raises(FormatError, match="format="):
        output_format("a.tflite")
    with pytest.raises(FormatError, match="empty"):
        output_format("")


def graph_text(*lines):
    header = "tfg.graph #tf_type.version<producer = 27, min_consumer = 0> {"
    return "\n".join([header, *lines, "}"]).encode()


def test_ambiguous_text_is_an_error_with_its_place():
    with pytest.raises(FormatError, match="duplicate name: the node on line 2") as caught:
        tfg_ir.load(graph_text('%a = NoOp name("a")', '%b = NoOp name("a")'))
    assert (caught.value.line, caught.value.node) == (3, "a")
    with pytest.raises(FormatError) as caught:
        tfg_ir.load(graph_text('%a = NoOp [%nothing] name("a")'))
    assert caught.value.line == 2
    with pytest.raises(FormatError, match="duplicate name"):
        tfg_ir.load(graph_def(GRAPH_TEXT + 'node { name: "x" op: "NoOp" }'))


def test_malformed_text_loads_to_be_verified_but_never_becomes_a_proto():
    model = tfg_ir.load(b"""
        tfg.func @f(%x: tensor<f32> {tfg.name = "x"}) -> (tensor<f32> {tfg.name = "y"}) {
          return(%x, %x) : tensor<f32>, tensor<f32>
        }""")
    assert model.verify()
    with pytest.raises(tfg_ir.Error, match="return"):
        model.to_bytes()
