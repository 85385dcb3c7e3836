"""`tfg-translate` refuses what upstream refuses, in its words."""

import re

import pytest
from support.graphdefs import FLOAT, X_TO_Y, GraphDef, function, graph, node, proto

from tfg_ir.compat.graphdef.importer import import_as_upstream
from tfg_ir.compat.tools import driver, translate
from tfg_ir.errors import FormatError

X = node("x", "Placeholder", dtype=FLOAT)
GENERIC = 'name: "f" input_arg { name: "x" type_attr: "T" } output_arg { name: "y" type_attr: "T" }'
COPY = node("copy", "Identity", "x", T='placeholder: "T"')


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (graph(node("a", "")), "INVALID_ARGUMENT: Node a has an empty op name"),
        (graph(node("a", "Custom")), "Unable to find OpDef for Custom"),
        (graph(node("a", "Placeholder")), "NOT_FOUND: Type attr not found: dtype"),
        (graph(node("a", "IdentityN", T="list { i: 1 }")), "Expected 'T' to be a list of types"),
        (
            graph(node("a", "NoOp", v="type: DT_INVALID")),
            "Converting DataType 'INVALID' to MLIR Type",
        ),
        (graph(node("a", "NoOp", v="tensor {}")), "Failed to parse input_tensor"),
        (graph(node("a", "NoOp", **{"": "i: 1"})), "Node a has an empty attr name"),
        (
            graph(node("a", "EmptyTensorList")),
            "could not find an attribute for key 'element_dtype'",
        ),
        (graph(X, node("a", "NoOp", "x:1")), "Result #1 of node 'x' is out of bounds"),
        (
            graph(X, node("a", "NoOp", "x:output:1")),
            "Result #1 of segment 'x:output' is out of bounds",
        ),
        (graph(X, node("a", "NoOp", "x:o:0")), "Node 'x' has no output called 'o'"),
        (
            graph(node("a", "NoOp", "z:1", "^y")),
            "input ^y in node a\nNon-existent input z:1 in node a",
        ),
        (function(""), "Function without a name"),
        (function(X_TO_Y), "Output 'y' was not found in 'ret'\n\tWhile importing function: f"),
        (function(X_TO_Y, y="gone"), "Return 'gone' was not found"),
        (function(X_TO_Y, y="^x"), "Unexpected control result: ^x"),
        (
            function('name: "f" control_output: "c"'),
            "Control output 'c' was not found in 'control_ret'",
        ),
        (
            function('name: "f" input_arg { type: DT_RESOURCE handle_data {} }'),
            "Invalid dtype for handle_data",
        ),
        (function(GENERIC, COPY, COPY), "the same name: `copy`\n\t when importing function f"),
        (function(GENERIC, COPY, node("a", "B", "")), "Node 'a' has an empty input"),
        (function(GENERIC, COPY, node("a", "B", "gone")), "placeholder left gone"),
        (function(GENERIC, COPY, z="x"), "references unknown output argument z"),
        (function(GENERIC, COPY, y=""), "Function 'f' has empty result name"),
        (function(GENERIC, COPY, y="x:0"), "Requested result from op that produces no values"),
    ],
)
def test_refusals(text, message):
    with pytest.raises(FormatError, match=re.escape(message)):
        import_as_upstream(proto(text).SerializeToString())


def test_a_node_hides_an_earlier_one_of_its_name():
    text = graph(X, node("a", "NoOp", "x"), X, node("b", "NoOp", "x"))
    first, a, second, b = import_as_upstream(proto(text).SerializeToString()).graph
    assert (a.inputs[0].op, b.inputs[0].op) == (first, second)


@pytest.mark.parametrize("is_mapped", [False, True])
@pytest.mark.parametrize("encoding", [None, "utf-8", "utf-16"])
def test_files_there_and_back(tmp_path, monkeypatch, encoding, is_mapped):
    if is_mapped:
        monkeypatch.setattr(driver, "MAPPED_BYTES", 1)
    text = graph(node("x", "Placeholder", dtype=FLOAT, shape="shape { dim { size: -1 } }"))
    original = proto(text + " versions { producer: 7 }")
    source, middle, result = (tmp_path / name for name in ("in", "graph.mlir", "out.pb"))
    source.write_bytes(
        f"{text} versions {{ producer: 7 }}".encode(encoding)
        if encoding
        else original.SerializeToString()
    )
    translate.run(["-graphdef-to-mlir", str(source), "-o", str(middle)])
    translate.run(["--mlir-to-graphdef", str(middle), f"-o={result}"])
    assert GraphDef.FromString(result.read_bytes()) == original
