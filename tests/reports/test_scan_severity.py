"""The severities of `tfg scan`. These models are only scanned, never run."""

import itertools

import pytest
import tensorflow as tf
from support.freezing import save_module
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

import tfg_ir

v1 = tf.compat.v1
REMOTE = "gs://bucket.invalid/file"


class Sketch:
    """A SavedModel of TensorFlow 1 with a saver and an asset, written without a session."""

    def __init__(self):
        self.fed = v1.placeholder(tf.string, [], "fed")
        self.asset = tf.constant("words.txt", name="asset")
        self.asset_name = "words.txt"
        self.prefix = v1.placeholder_with_default("model", [], "prefix")
        self.init, self.saving, self.restoring, self.serving = [], [], [], []

    def write(self, folder):
        saved = SavedModel()
        meta = saved.meta_graphs.add()
        meta.meta_info_def.tags.append("serve")

        def after(ops):
            with tf.control_dependencies(ops):
                return tf.identity(0.0)

        meta.saver_def.filename_tensor_name = self.prefix.name
        meta.saver_def.save_tensor_name = after(self.saving).name
        meta.saver_def.restore_op_name = after(self.restoring).op.name
        meta.collection_def["saved_model_main_op"].node_list.value.append(after(self.init).op.name)
        meta.signature_def["serving_default"].inputs["x"].name = self.fed.name
        meta.signature_def["serving_default"].outputs["y"].name = after(self.serving).name
        meta.asset_file_def.add(filename=self.asset_name).tensor_info.name = self.asset.name
        meta.graph_def.CopyFrom(v1.get_default_graph().as_graph_def())
        (folder / "assets").mkdir()
        (folder / "assets" / "words.txt").write_text("word")
        (folder / "saved_model.pb").write_bytes(saved.SerializeToString())
        return folder


@pytest.fixture
def sketch():
    with tf.Graph().as_default():
        yield Sketch()


def save(path):
    return tf.raw_ops.SaveV2(prefix=path, tensor_names=["a"], shape_and_slices=[""], tensors=[1.0])


def restore(path):
    return tf.raw_ops.RestoreV2(
        prefix=path, tensor_names=["a"], shape_and_slices=[""], dtypes=[tf.float32]
    )[0]


def rating(model):
    (found,) = tfg_ir.load(model).scan()
    return found["severity"], found["reason"]


def in_a_call(path):
    return tf.function(tf.identity, autograph=False)(path)


def in_a_loop(path, step):
    return tf.while_loop(lambda _: tf.random.uniform([]) > 0.5, lambda p: [step(p)], [path])[0]


def either(first, second):
    return tf.cond(tf.random.uniform([]) > 0.5, lambda: first, lambda: second)


def variable(name="path"):
    return tf.raw_ops.VarHandleOp(dtype=tf.string, shape=[], shared_name=name)


def assign(handle, text):
    return tf.raw_ops.AssignVariableOp(resource=handle, value=text)


def read(handle):
    return tf.raw_ops.ReadVariableOp(resource=handle, dtype=tf.string)


# Each op, with the use that runs it and the tensor that the loader feeds to that use.
ROLES = {
    "save": (save, "saving", "prefix"),
    "restore": (restore, "restoring", "prefix"),
    "read": (tf.io.read_file, "init", "asset"),
}
UNCHANGED = {
    "itself": lambda own, m: own,
    "call": lambda own, m: in_a_call(own),
    "branch": lambda own, m: either(own, own),
    "loop": lambda own, m: in_a_loop(own, tf.identity),
}
UNTRUSTED = {
    "constant": (lambda own, m: tf.constant("/data/file"), "constant"),
    "remote": (lambda own, m: in_a_call(tf.constant(REMOTE)), "remote"),
    "remote in pieces": (lambda own, m: tf.strings.join(["gs:", "//bucket.invalid/"]), "remote"),
    "remote before": (lambda own, m: tf.strings.join([REMOTE, own]), "remote"),
    "remote in a branch": (lambda own, m: either(own, tf.constant(REMOTE)), "remote"),
    "remote in a loop": (lambda own, m: in_a_loop(own, lambda _: tf.constant(REMOTE)), "remote"),
    "fed": (lambda own, m: m.fed, "caller"),
    "fed or not": (lambda own, m: tf.where(tf.random.uniform([]) > 0.5, own, m.fed), "caller"),
    "placeholder": (lambda own, m: v1.placeholder(tf.string, []), "caller"),
    "fed ending": (lambda own, m: own + m.fed, "computed"),
    "parent": (lambda own, m: own + "/../../file", "computed"),
    "parent in pieces": (lambda own, m: own + "/." + "./file", "computed"),
    "parent as separator": (lambda own, m: tf.strings.join([own, "a"], "/../"), "computed"),
    "growing": (lambda own, m: in_a_loop(own, lambda path: path + "a"), "computed"),
    "replaced": (lambda own, m: tf.strings.regex_replace(own, ".+", "a"), "computed"),
    "matched": (lambda own, m: tf.io.matching_files(own)[0], "computed"),
    "unset variable": (lambda own, m: read(variable()), "computed"),
}


def rate(sketch, folder, role, make):
    touch, use, own = ROLES[role]
    op = touch(make(getattr(sketch, own), sketch))
    getattr(sketch, use).append(op)
    found = tfg_ir.load(sketch.write(folder)).scan(allow="MatchingFiles")
    assert len(found) == 1
    return found[0]["severity"], found[0]["reason"]


@pytest.mark.parametrize(("role", "way"), [*itertools.product(ROLES, UNCHANGED)])
def test_the_loaders_path_is_low(sketch, tmp_path, role, way):
    assert rate(sketch, tmp_path, role, UNCHANGED[way])[0] == "low"


@pytest.mark.parametrize(("role", "way"), [*itertools.product(ROLES, UNTRUSTED)])
def test_any_other_path_is_high(sketch, tmp_path, role, way):
    make, word = UNTRUSTED[way]
    severity, reason = rate(sketch, tmp_path, role, make)
    assert severity == "high"
    assert word in reason


@pytest.mark.parametrize("role", ROLES)
def test_what_a_signature_reaches_is_high(sketch, tmp_path, role):
    touch, use, own = ROLES[role]
    op = touch(getattr(sketch, own))
    getattr(sketch, use).append(op)
    sketch.serving.append(op)
    assert rating(sketch.write(tmp_path))[0] == "high"


@pytest.mark.parametrize("role", ROLES)
def test_a_loaders_tensor_that_a_signature_takes(sketch, tmp_path, role):
    sketch.fed = getattr(sketch, ROLES[role][2])
    assert rate(sketch, tmp_path, role, UNCHANGED["itself"]) == (
        "high",
        "a caller chooses its path",
    )


@pytest.mark.parametrize(
    ("touch", "use", "own"),
    [
        (save, "restoring", "prefix"),
        (save, "init", "asset"),
        (restore, "init", "prefix"),
        (tf.io.read_file, "restoring", "asset"),
        (lambda path: tf.io.write_file(path, "a"), "saving", "prefix"),
    ],
)
def test_a_loaders_tensor_in_the_wrong_use(sketch, tmp_path, touch, use, own):
    getattr(sketch, use).append(touch(getattr(sketch, own)))
    assert rating(sketch.write(tmp_path))[0] == "high"


@pytest.mark.parametrize("overwritten_by", [None, "serving", "restoring"])
def test_an_assets_path_in_a_variable(sketch, tmp_path, overwritten_by):
    sketch.init += [assign(variable(), sketch.asset), tf.io.read_file(read(variable()))]
    sketch.serving.append(assign(variable("another"), sketch.fed))
    if overwritten_by:
        getattr(sketch, overwritten_by).append(assign(variable(), sketch.fed))
    assert rating(sketch.write(tmp_path))[0] == ("high" if overwritten_by else "low")


@pytest.mark.parametrize("name", ["../../words.txt", "/data/words.txt", "link"])
def test_an_asset_outside_the_folder(sketch, tmp_path, name):
    sketch.asset_name = name
    sketch.init.append(tf.io.read_file(sketch.asset))
    (tmp_path / "model").mkdir()
    folder = sketch.write(tmp_path / "model")
    if name == "link":
        (folder / "assets" / "link").symlink_to(tmp_path / "words.txt")
    assert rating(folder) == ("high", f"the asset {name!r} is not in the model's folder")


@pytest.mark.parametrize(
    ("path", "severity"), [("model", "medium"), ("/data/a", "high"), (REMOTE, "high")]
)
@pytest.mark.parametrize("shares_a_function", [False, True])
def test_a_saver_that_no_use_reaches(sketch, tmp_path, path, severity, shares_a_function):
    def body(prefix):
        save(prefix)
        return prefix

    touch = tf.function(body, autograph=False) if shares_a_function else save
    touch(tf.constant(path))
    if shares_a_function:
        sketch.saving.append(touch(sketch.prefix))
    assert rating(sketch.write(tmp_path))[0] == severity


@pytest.mark.parametrize("sharded", [False, True])
@pytest.mark.parametrize("version", [v1.train.SaverDef.V1, v1.train.SaverDef.V2])
def test_the_savers_of_tensorflow_1(sharded, version):
    with tf.Graph().as_default() as graph:
        tf.multiply(v1.placeholder(tf.float32), v1.Variable(1.0))
        saver = v1.train.Saver(sharded=sharded, write_version=version)
        declared = tfg_ir.load(saver.export_meta_graph())
    assert {found["severity"] for found in declared.scan()} == {"low"}
    assert {found["severity"] for found in tfg_ir.load(graph.as_graph_def()).scan()} == {"medium"}


@pytest.mark.parametrize("result", [1.0, "text"])
def test_an_output_that_waits_for_the_saver(result):
    with tf.Graph().as_default() as graph:
        v1.Variable(1.0)
        saver = v1.train.Saver()
        x = v1.placeholder_with_default(result, [])
        with tf.control_dependencies([graph.get_operation_by_name("save/SaveV2")]):
            tf.identity(x)
        model = tfg_ir.load(saver.export_meta_graph())
    assert [found["op"] for found in model.scan(fail_on="high")] == ["SaveV2"]


@pytest.fixture(scope="module")
def tf2_reader(tmp_path_factory):
    """A model with a saver, a vocabulary, an asset that its signature reads, and a bad method."""
    folder = tmp_path_factory.mktemp("reader")
    (folder / "words.txt").write_text("word")
    root = tf.Module()
    root.weight = tf.Variable(1.0)
    root.asset = tf.saved_model.Asset(str(folder / "words.txt"))
    words = tf.lookup.TextFileInitializer(root.asset, tf.string, -2, tf.int64, -1)
    root.table = tf.lookup.StaticHashTable(words, -1)
    root.find = tf.function(tf.io.matching_files, input_signature=[tf.TensorSpec([], tf.string)])
    return save_module(folder / "m", root, lambda x: tf.io.read_file(root.asset), {"x": 1.0})


def test_a_model_of_tensorflow_2_worst_first(tf2_reader):
    found = [(each["severity"], each["op"]) for each in tfg_ir.load(tf2_reader).scan()]
    assert found[:2] == [("high", "MatchingFiles"), ("medium", "ReadFile")]
    low = ("InitializeTableFromTextFileV2", "SaveV2", "MergeV2Checkpoints", "RestoreV2")
    assert set(found[2:]) == {("low", op) for op in low}


@pytest.mark.parametrize(
    ("fail_on", "allow", "failing"),
    [
        ("high", [], ["MatchingFiles"]),
        ("high", ["MatchingFiles"], []),
        ("medium", ["MatchingFiles"], ["ReadFile"]),
        ("medium", ["MatchingFiles", "ReadFile"], []),
    ],
)
def test_the_gate(tfg, tf2_reader, fail_on, allow, failing):
    model = tfg_ir.load(tf2_reader)
    assert [each["op"] for each in model.scan(fail_on=fail_on, allow=allow)] == failing
    outcome = tfg("scan", tf2_reader, "--fail-on", fail_on, "--allow", ",".join(allow), "--json")
    assert (outcome.status, outcome.json["findings"]) == (int(bool(failing)), model.scan())


def test_the_default_fails_on_any_finding(tfg, tf2_reader):
    outcome = tfg("scan", tf2_reader, "--allow", "MatchingFiles", "--allow", "ReadFile")
    assert outcome.status == 1
    assert outcome.out.startswith("[high] MatchingFiles: reads files (allowed)\n")


def test_an_unknown_severity(tfg, tf2_reader):
    assert tfg("scan", tf2_reader, "--fail-on", "severe").status == 2
    with pytest.raises(tfg_ir.Error, match="'high', 'medium', 'low', not 'severe'"):
        tfg_ir.load(tf2_reader).scan(fail_on="severe")
