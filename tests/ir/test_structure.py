import pytest

from tfg_ir import Error, Graph
from tfg_ir.ir.traversal import captures, clone, topological_order
from tfg_ir.text.parser import parse

LOOP = """
tfg.func @f(%x: tensor<f32>, %p: tensor<i1>) -> (tensor<f32>) {
  %a, %ctl = Neg(%x) name("a") : (tensor<f32>) -> (tensor<f32>)
  %r, %ctl_0 = IfRegion %p then {
    %b, %ctl_1 = Abs(%a) [%ctl] name("b") : (tensor<f32>) -> (tensor<f32>)
    yield(%b) : tensor<f32>
  } else {
    yield(%x) : tensor<f32>
  } : (tensor<i1>) -> (tensor<f32>)
  return(%r) : tensor<f32>
}"""


def chain(length):
    graph = Graph()
    b = graph.builder()
    value = b.Placeholder(dtype="float32", name="x")
    for index in range(length):
        value = b.Neg(value, name=f"n{index}")
    return graph


def names(ops):
    return [op.name for op in ops]


def test_use_lists_follow_edits_in_order():
    graph = chain(3)
    x, first = graph["x"].output, graph["n0"].output
    graph["n2"].set_input(0, x)
    assert names(x.users) == ["n0", "n2"]
    x.replace_uses(first, where=lambda user: user.name == "n2")
    assert (names(x.users), names(first.users)) == (["n0"], ["n1", "n2"])


def test_operands_cannot_be_changed_behind_the_use_lists():
    graph = chain(2)
    with pytest.raises(Error, match="read-only"):
        graph["n1"].inputs[0] = graph["x"].output


def test_a_node_in_use_is_not_erased():
    graph = chain(2)
    with pytest.raises(Error, match="'n1' uses it"):
        graph["n0"].erase()
    graph["n1"].erase()
    assert "n1" not in graph
    assert graph["n0"].users == []


def test_editing_while_iterating_sees_each_surviving_node_once():
    graph = chain(4)
    seen = []
    for op in graph:
        seen.append(op.name)
        if op.name == "n0":
            graph["n3"].erase()
            graph.body.insert(op, graph["n2"].next)
            graph.builder().NoOp()
    assert seen == ["x", "n0", "n1", "n2"]
    assert names(graph) == ["x", "n1", "n2", "n0", "NoOp"]


@pytest.mark.parametrize("width", [3, 300])
def test_control_inputs_are_added_once_and_removed(width):
    graph = chain(width)
    tokens = [op.token for op in graph]
    group = graph.builder().NoOp(after=tokens)
    group.add_control(tokens[1])
    group.remove_control(tokens[1])
    assert set(group.controls) == set(tokens) - {tokens[1]}
    for index, token in enumerate(group.controls):
        assert token.uses == [(group, ~index)]


def test_a_region_captures_values_from_above():
    function = parse(LOOP).functions[0]
    then, otherwise = function.find("IfRegion")[0].regions
    assert captures(then) == [function["a"].output, function["a"].token]
    assert captures(otherwise) == [function.arguments[0]]


def test_a_clone_prints_the_same_and_shares_no_value():
    module = parse(LOOP)
    copy = clone(module)
    assert str(copy) == str(module)
    originals = {value for op in module.walk() for value in op.operands}
    assert originals.isdisjoint(value for op in copy.walk() for value in op.operands)


def test_a_deep_graph_sorts_without_recursion():
    graph = chain(5000)
    order = graph.body.ops()
    graph.body.reorder(order[::-1])
    assert topological_order(graph.body) == order


def test_the_symbol_table_follows_renames():
    module = parse(LOOP)
    function = module.function("f")
    function.set_name("g")
    assert (module.function("f"), module.function("g")) == (None, function)


def test_a_mistyped_name_gets_a_suggestion():
    with pytest.raises(KeyError, match="did you mean 'n0'"):
        chain(1)["N0"]


@pytest.mark.parametrize("count", [3, 8, 9, 30])
def test_uses_keep_their_order_however_many_there_are(count):
    graph = chain(count)
    x = graph["x"].output
    readers = [graph[f"n{index}"] for index in range(count)]
    for reader in readers:
        reader.set_input(0, x)
    readers[1].set_input(0, readers[0].output)
    assert x.users == [readers[0], *readers[2:]]
    readers[1].set_inputs([x, x])
    assert x.uses[-3:] == [(readers[-1], 0), (readers[1], 0), (readers[1], 1)]
    for reader in readers:
        reader.drop_operands()
    assert not graph["x"].is_used
