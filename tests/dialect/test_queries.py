import re

import pytest

from tfg_ir import load
from tfg_ir.dialect import queries
from tfg_ir.dialect.calls import bindings
from tfg_ir.dialect.memory_effects import has_memory_effects, is_stateful
from tfg_ir.errors import NotFoundError
from tfg_ir.ir.attributes import BoolAttr, StringAttr
from tfg_ir.ir.tensors import Tensor
from tfg_ir.text.parser import parse

TEXT = """
tfg.func @callee() { return }
tfg.func @f(%p: tensor<i1>, %n: tensor<i32>) {
  %no, %c0 = Const name("no") {dtype = i1, value = dense<false> : tensor<i1>} : () -> (tensor<i1>)
  %a, %c1 = StatelessIfRegion %no then { yield(%n) : tensor<i32> } else { yield(%n) : tensor<i32> }
      {_mlir_name = "if"} : (tensor<i1>) -> (tensor<i32>)
  %c2 = CaseRegion %n { yield }, { yield }, { yield } {_mlir_name = "case"} : (tensor<i32>) -> ()
  %w:2, %c3 = WhileRegion(%p, %n) {
  ^bb0(%x: tensor<i1>, %y: tensor<i32>, %tx: !tf_type.control, %ty: !tf_type.control):
    condition %no : tensor<i1> (%x, %y) : tensor<i1>, tensor<i32>
  } do {
  ^bb0(%x: tensor<i1>, %y: tensor<i32>, %tx: !tf_type.control, %ty: !tf_type.control):
    yield(%x, %y) : tensor<i1>, tensor<i32>
  } {_mlir_name = "while", parallel_iterations = 1}
      : (tensor<i1>, tensor<i32>) -> (tensor<i1>, tensor<i32>)
  %r, %c4 = ForRegion(%p) from %n to %n by %n {
  ^bb0(%i: tensor<i32>, %x: tensor<i1>, %ti: !tf_type.control, %tx: !tf_type.control):
    yield(%x) : tensor<i1>
  } {_mlir_name = "for"} : (tensor<i32>, tensor<i32>, tensor<i32>, tensor<i1>) -> (tensor<i1>)
  %c5 = callee name("legacy")
  %c6 = PartitionedCall name("call") {f = #tf_type.func<@callee, {}>}
  %c7 = MapDataset name("map") {f = #tf_type.func<@callee, {}>}
  return
}
tfg.graph #tf_type.version<producer = 42, min_consumer = 0> { %c = NoOp name("idle") }
"""


@pytest.fixture
def module():
    return parse(TEXT)


@pytest.fixture
def f(module):
    return module.function("f")


def targets(op, source=None, selector=None):
    found = queries.region_successors(op, source, selector)
    return [successor.region and successor.region.index for successor in found]


def test_tokens_alternate_in_functions_and_follow_in_loops(f):
    for block, pairs in (f.body, [(0, 1), (2, 3)]), (f["while"].regions[1].block, [(0, 2), (1, 3)]):
        data, tokens = queries.data_arguments(block), queries.control_tokens(block)
        assert [(a.index, t.index) for a, t in zip(data, tokens)] == pairs
        assert list(map(queries.control_token_of, data)) == tokens
        assert list(map(queries.data_value_of, tokens)) == data


def test_only_arguments_have_tokens_of_their_own(f):
    with pytest.raises(NotFoundError):
        queries.control_token_of(f["no"].output)
    with pytest.raises(NotFoundError):
        queries.data_value_of(f.arguments[0])


def test_successors_of_if(f):
    op = f["if"]
    assert targets(op) == [0, 1]
    assert targets(op, selector=Tensor.of(True)) == [0]
    assert targets(op, selector=queries.constant_selector(op)) == [1]
    assert queries.region_successors(op, op.regions[0]) == [(None, op.outputs)]
    assert not queries.entry_operands(op)


@pytest.mark.parametrize(("index", "branch"), [(0, 0), (1, 1), (3, 2), (-2, 2)])
def test_case_index_out_of_range_selects_the_last_branch(f, index, branch):
    assert targets(f["case"], selector=Tensor.of(index)) == [branch]


def test_case_without_a_constant_may_take_any_branch(f):
    assert queries.constant_selector(f["case"]) is None
    assert targets(f["case"]) == targets(f["case"], selector=Tensor.of([0, 1])) == [0, 1, 2]


def test_successors_of_while(f):
    op = f["while"]
    condition, body = op.regions
    assert targets(op) == targets(op, body) == [0]
    assert targets(op, condition) == [1, None]
    assert targets(op, condition, queries.constant_selector(op, condition)) == [None]
    assert targets(op, condition, Tensor.of(True)) == [1]
    assert list(queries.entry_operands(op)) == f.arguments
    forwarded = queries.terminator_operands(condition.block.terminator)
    assert forwarded == condition.block.arguments[:2]


def test_for_forwards_nothing_to_its_index(f):
    op = f["for"]
    (body,) = op.regions
    assert queries.region_successors(op) == [(body, body.block.arguments[1:2])]
    assert targets(op, body) == [0, None]
    assert queries.entry_operands(op) == f.arguments[:1]


def test_calls(module, f):
    def having(query):
        return [op.name for op in f if query(op, module)]

    assert having(queries.is_legacy_call) == ["legacy"]
    assert having(queries.called_function) == ["legacy", "call"]
    assert having(queries.may_be_call) == ["legacy", "call", "map"]
    assert queries.called_function(f["call"], module) is module.function("callee")


@pytest.mark.parametrize(
    ("key", "value", "expected"),
    [
        ("_XlaMustCompile", BoolAttr(True), True),
        ("_XlaMustCompile", BoolAttr(False), False),
        ("_tpu_replicate", StringAttr("cluster"), True),
        ("_xla_compile_id", StringAttr(""), False),
        ("_other", BoolAttr(True), False),
    ],
)
def test_marked_for_compilation(f, key, value, expected):
    f.set_attribute(key, value)
    assert queries.is_marked_for_compilation(f) is expected


def test_memory_effects(module, f):
    assert [op.name for op in f if is_stateful(op)] == ["case", "while", "legacy"]
    assert not has_memory_effects(f["no"])
    assert not has_memory_effects(f.terminator)
    assert has_memory_effects(module.graph["idle"])


def test_an_imported_function_keeps_its_mark():
    import tensorflow as tf

    with tf.Graph().as_default() as graph:
        tf.function(lambda x: -x, jit_compile=True)(tf.ones(2))
        tf.function(lambda x: x * x)(tf.ones(2))
    functions = load(graph.as_graph_def()).module.functions
    marked = {bool(f.find("Neg")): queries.is_marked_for_compilation(f) for f in functions}
    assert marked == {True: True, False: False}


@pytest.mark.parametrize(
    ("node", "fits"),
    [
        ("%y, %c = PartitionedCall(%x) {f = @one}", True),
        ("%y, %c = PartitionedCall(%x) {f = @two}", False),
        ("%y, %c = MapDataset(%x) {Targuments = [], f = @two}", True),
    ],
)
def test_only_a_dataset_passes_arguments_that_are_not_its_inputs(node, fits):
    node = re.sub(r"@\w+", r"#tf_type.func<\g<0>, {}>", node)
    module = parse(f"""
        tfg.func @one(%a: tensor<i32>) -> (tensor<i32>) {{ return(%a) : tensor<i32> }}
        tfg.func @two(%a: tensor<i32>, %b: tensor<i32>) -> (tensor<i32>) {{
          return(%a) : tensor<i32>
        }}
        tfg.func @main(%x: tensor<i32>) {{
          {node} : (tensor<i32>) -> (tensor<i32>)
          return
        }}""")
    assert bool(bindings(module.function("main").body.first, module)) == fits
