"""What no pass touches goes out as it came in, through protos and through text."""

import random

import numpy as np
import pytest
from support.graphdefs import (
    FLOAT,
    X_TO_Y,
    canonical,
    exported,
    function,
    graph,
    load,
    node,
    proto,
)
from support.pipelines import run_passes

from tfg_ir.dialect.kinds import MISSING, OUTPUT_NAMES
from tfg_ir.errors import Error, FormatError, LimitError
from tfg_ir.formats.graphdef.exporter import export_graphdef
from tfg_ir.formats.graphdef.importer import import_graphdef
from tfg_ir.ir.types import FLOAT32, OPAQUE
from tfg_ir.passes.context import PassContext
from tfg_ir.text.parser import parse
from tfg_ir.text.printer import to_text

X = node("x", "Placeholder", dtype=FLOAT)
UNKNOWN_FIELD = b"\xb8\x3e\x07"
GENERIC = """name: "f" input_arg { name: "x" type_list_attr: "L" }
    output_arg { name: "y" type_attr: "T" }
    control_output: "c" attr { name: "T" type: "type" }
    attr { name: "L" type: "list(type)" minimum: 1 }"""
LOOP = {"T": "list { type: DT_FLOAT }", "cond": 'func { name: "c" }', "body": 'func { name: "b" }'}


def with_attribute(value, name="v"):
    return graph(node("a", "NoOp", **{name: value}))


CASES = {
    "unsorted": graph(node("y", "Neg", "x", T=FLOAT), X),
    "cycle": graph(
        node("m", "Merge", "n", T=FLOAT, N="i: 1"), node("n", "NextIteration", "m", T=FLOAT)
    ),
    "long names": graph(node("n" * 300, "NoOp"), node("b", "NoOp", "^" + "n" * 300)),
    "dimension names": with_attribute('shape { dim { size: -1 name: "batch" } dim { size: -3 } }'),
    "unknown dtype": graph(node("x", "Placeholder", dtype="type: 77"), node("y", "Neg", "x")),
    "reference attribute": with_attribute("type: DT_FLOAT_REF"),
    "malformed tensor": with_attribute('tensor { dtype: DT_FLOAT tensor_content: "abc" }'),
    "variant": with_attribute(
        'tensor { dtype: DT_VARIANT variant_val { type_name: "t" metadata: "\\377" } }'
    ),
    "mixed list": with_attribute(
        'list { i: [1, -1] s: "\\377" f: [nan, -0.0] b: true func { name: "f" } }'
    ),
    "no value": with_attribute(""),
    "empty name": with_attribute("i: 1", ""),
    "our prefix": with_attribute("i: 1", "tfg.debug_info"),
    "upstream's name": with_attribute('s: "b"', "_mlir_name"),
    "assigned device": with_attribute('s: "/cpu:0"', "_mlir_assigned_device"),
    "debug info": graph(
        node("a", "NoOp", more='experimental_debug_info { original_node_names: "b@c" }')
    ),
    "empty debug info": graph(node("a", "NoOp", more="experimental_debug_info {}")),
    "full type": graph(
        node("a", "NoOp", more='experimental_type { args { type_id: TFT_VAR s: "T" } }')
    ),
    "newer full type": graph(node("a", "NoOp", more="experimental_type { type_id: 5555 }")),
    "dangling": graph(X, node("y", "AddN", "gone:2", "x:5", "^away")),
    "stripped loop": graph(X, node("w", "While", "x", **LOOP)),
    "old version": 'version: 3 debug_info { files: "a.py" }',
    "custom ops": function(
        X_TO_Y, node("a", "Custom", "x"), node("b", "Other", "a:q:1", "a:p:0"), y="b:out:0"
    ),
    "spellings": function(
        X_TO_Y,
        node("s", "Unpack", "x:0", T=FLOAT, num="i: 2"),
        node("t", "AddN", "s:output", T=FLOAT),
        y="t:sum",
    ),
    "no ret": function(X_TO_Y + ' control_output: "c"'),
    "signature": function(
        X_TO_Y + ' summary: "s" is_commutative: true', y="x", more="arg_attr { key: 0 value {} }"
    ),
    "handles": function(
        'name: "f" input_arg { name: "v" type: DT_RESOURCE is_ref: true'
        " handle_data { dtype: DT_FLOAT shape { dim { size: -1 } } } }",
        more="resource_arg_unique_id { key: 0 value: 4000000000 }",
    ),
    "generic": function(
        GENERIC,
        node("b", "Identity", "a:output", "^x", T='placeholder: "T"'),
        node("a", "IdentityN", "x", "x:1"),
        y="b:output:0",
        more='control_ret { key: "c" value: "a" }',
    ),
    "gradients": function('name: "f"')
    + function('name: "g"')
    + """library { gradient { function_name: "g" gradient_func: "f" }
    gradient { function_name: "Op" gradient_func: "gone" }
    gradient { function_name: "f" gradient_func: "g" }
    registered_gradients { gradient_func: "g" registered_op_type: "T" } }""",
}


def assert_survives(original):
    original.versions.producer = 100
    module = import_graphdef(original.SerializeToString())
    assert canonical(exported(module)) == canonical(original)
    assert canonical(exported(parse(to_text(module)))) == canonical(original)


@pytest.mark.parametrize("name", CASES)
def test_round_trips(name):
    assert_survives(proto(CASES[name]))


def test_unknown_fields_survive_at_every_level():
    text = graph(node("a", "NoOp", v="shape { dim {} }")) + function(
        X_TO_Y, node("n", "NoOp"), y="x"
    )
    original = proto(text)
    a, f = original.node[0], original.library.function[0]
    parts = [
        original,
        original.versions,
        original.library,
        a,
        a.attr["v"],
        a.attr["v"].shape.dim[0],
    ]
    parts += [
        a.experimental_debug_info,
        a.experimental_type,
        f,
        f.signature.input_arg[0],
        f.node_def[0],
    ]
    for part in parts:
        part.MergeFromString(UNKNOWN_FIELD)
    assert_survives(original)


@pytest.mark.parametrize(
    "text",
    [
        "",
        "versions {} library {}",
        graph(X, node("y", "Neg", "^x", "x:0", "^x", T=FLOAT)),
        with_attribute(
            "tensor { dtype: DT_INT32 tensor_shape { dim { size: 2 } } int_val: [1, 1, 1] }"
        ),
        function(X_TO_Y, node("x", "Identity", "x", T=FLOAT), y="x:output:0"),
    ],
)
def test_spellings_survive_from_proto_to_proto(text):
    assert canonical(exported(load(text))) == canonical(proto(text))


def test_fields_may_come_in_any_order():
    body = b"\x22\x01d\x12\x04NoOp\x0a\x01a"
    assert exported(import_graphdef(b"\x0a%c%b" % (len(body), body))) == proto(
        graph(node("a", "NoOp", more='device: "d"'))
    )


def test_similar_constants_keep_their_own_values():
    import tensorflow as tf

    random_ = np.random.default_rng(0)
    values = [
        random_.integers(0, 3, shape).astype(dtype)
        for dtype in ("f4", "i4", "i1", "?")
        for shape in ((), (4,), (2, 2))
        for _ in range(6)
    ]
    with tf.Graph().as_default() as built:
        for value in values:
            tf.constant(value)
    original = built.as_graph_def()
    module = import_graphdef(original.SerializeToString())
    for op, value in zip(module.graph, values, strict=True):
        np.testing.assert_array_equal(op.attrs["value"], value, strict=True)
    assert exported(module) == original


def test_weights_are_never_copied():
    original = proto(
        graph(
            node(
                "w",
                "Const",
                dtype=FLOAT,
                value="tensor { dtype: DT_FLOAT tensor_shape { dim { size: 9999 } } }",
            )
        )
    )
    original.node[0].attr["value"].tensor.tensor_content = np.arange(9999, dtype="f4").tobytes()
    data = original.SerializeToString()
    module = import_graphdef(data)
    assert module.graph["w"].attributes["value"].data.obj is data
    assert max(export_graphdef(module), key=len).obj is data


def test_types():
    shape = "shape {}"
    text = graph(
        node("p", "Placeholder", dtype=FLOAT, shape=shape),
        node("v", "VariableV2", dtype=FLOAT),
        node("u", "Custom"),
        node("n", "NoOp", "u:2"),
    )
    old, new = load(text).graph, load(text + " versions { producer: 22 }").graph
    assert (old["p"].output.shape, new["p"].output.shape) == (None, ())
    assert old["v"].output.dtype is FLOAT32.ref
    assert [value.type for value in old["u"].outputs] == [OPAQUE] * 3


def test_legacy_calls_take_their_types_from_the_callee():
    module = load(
        graph(node("c", "f")) + function(X_TO_Y, y="x") + function('name: "g"', node("c", "f"))
    )
    assert module.graph["c"].output.dtype is FLOAT32
    assert module.function("g")["c"].attributes[OUTPUT_NAMES].plain() == ["y:0"]


def test_a_dangling_input_reads_a_stand_in():
    value = load(graph(node("y", "Neg", "gone:1"))).graph["y"].inputs[0]
    assert (value.op.kind, value.name) == (MISSING, "gone:1")


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        (graph(X, X), "node 'x': duplicate name: nodes #1 and #2"),
        (function('name: "f"', X, X), "in function 'f'"),
        (function('name: "f"') + function('name: "f"', X), "two different functions"),
        (graph(node("a", "")), "has no op"),
        (graph(node("a", "return")), "reserves the op name"),
    ],
)
def test_refusals(text, problem):
    with pytest.raises(FormatError, match=problem):
        load(text)


def test_declared_outputs_are_limited():
    with pytest.raises(LimitError):
        load(graph(node("a", "Unpack", T=FLOAT, num="i: 1000000000")))


def test_damaged_bytes_raise_only_our_errors():
    from tfg_ir.compat.graphdef.importer import import_as_upstream

    random_, loaded = random.Random(0), 0
    for text in CASES.values():
        data = canonical(proto(text))
        for _ in range(60):
            damaged = bytearray(data)
            damaged[random_.randrange(len(data))] = random_.randrange(256)
            for read in (import_graphdef, import_as_upstream):
                try:
                    export_graphdef(read(bytes(damaged)))
                except Error:
                    continue
                loaded += 1
    assert loaded


def test_control_flow_gives_a_dtype_to_what_an_unknown_op_feeds_it():
    users = node("w", "While", "u:1", "^u", **LOOP), node("y", "Neg", "u", T=FLOAT)
    text = graph(node("u", "Unknown"), *users)
    module = load(text)
    first, second = module.graph["u"].outputs
    assert (first.type, second.dtype) == (OPAQUE, FLOAT32)
    assert canonical(exported(module)) == canonical(proto(text))


def test_defaults_that_were_added_on_request_are_saved():
    module = load(graph(X, node("w", "While", "x", **LOOP)))
    assert "parallel_iterations" not in exported(module).node[1].attr
    run_passes(module, "tfg-add-default-attrs", PassContext())
    assert exported(module).node[1].attr["parallel_iterations"].i == 10
