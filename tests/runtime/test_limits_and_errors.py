"""Graphs that are large, endless or broken."""

import weakref

import numpy as np
import pytest

import tfg_ir
from tfg_ir.api.model import Model
from tfg_ir.errors import EvaluationError, LimitError
from tfg_ir.ops.kernels import BoundKernel
from tfg_ir.runtime import evaluator, execution

FLOAT = 'attr { key: "T" value { type: DT_FLOAT } }'
X = 'node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } } }'
TRUE = """node { name: "yes" op: "Const" attr { key: "dtype" value { type: DT_BOOL } }
    attr { key: "value" value { tensor { dtype: DT_BOOL bool_val: true } } } }"""


def node(name, op, *inputs, attrs=FLOAT, field="node"):
    listed = " ".join(f'input: "{item}"' for item in inputs)
    return f'{field} {{ name: "{name}" op: "{op}" {listed} {attrs} }}'


def loaded(*parts):
    return tfg_ir.load("\n".join(parts).encode())


def function(name, body, result, typed="type: DT_FLOAT", attrs="", result_type=None):
    arguments = (
        f'input_arg {{ name: "a" {typed} }} output_arg {{ name: "r" {result_type or typed} }}'
    )
    signature = f'signature {{ name: "{name}" {arguments} {attrs} }}'
    return f'function {{ {signature} {body} ret {{ key: "r" value: "{result}" }} }}'


def chain(length):
    model = Model()
    builder = model.graph.builder()
    value = builder.Placeholder(dtype="float32", name="x")
    for _ in range(length):
        value = builder.Neg(value)
    builder.Identity(value, name="y")
    return model


def test_a_deep_graph_needs_no_recursion():
    assert chain(5001).run({"x": 2.0}, "y") == {"y": -2.0}


def test_intermediates_are_freed(monkeypatch):
    made, most_alive, original = [], [], BoundKernel.__call__

    def spy(kernel, inputs):
        outputs = original(kernel, inputs)
        made.append(weakref.ref(outputs[0]))
        most_alive.append(sum(reference() is not None for reference in made))
        return outputs

    monkeypatch.setattr(BoundKernel, "__call__", spy)
    chain(50).run({"x": np.ones(4)}, "y")
    assert max(most_alive) <= 3


def test_only_what_is_needed_runs_and_any_tensor_can_be_fed():
    model = loaded(X, node("odd", "NoSuchOp", "x"), node("y", "Neg", "odd"), node("z", "Abs", "x"))
    assert model.run({"x": -1.0}, "z") == {"z": 1.0}
    assert model.run({"odd": np.float32(3)}, "y") == {"y": -3.0}
    with pytest.raises(EvaluationError, match="'odd': NoSuchOp: this is neither"):
        model.run({"x": 1.0}, "y")


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ([node("y", "Neg", "gone")], "'gone'.*the graph lacks it"),
        ([node("y", "Neg", "z"), node("z", "Neg", "y")], "a cycle"),
        ([node("y", "MatMul", "x", "x")], "'y': MatMul: the first input must have rank 2"),
        ([node("y", "Neg", "x", "x")], "it takes 1 input, but has 2"),
        ([node("y", "Neg", "yes")], "input 0 is bool, but must be float32"),
        ([node("y", "Neg", "x", attrs="")], "'T' is missing"),
        ([node("y", "Switch", "x", "yes")], "on a branch that is not taken"),
        ([node("y", "Exit", "x")], "not inside a loop"),
        ([node("y", "Identity")], "it takes 1 input"),
        ([node("y", "Merge")], "Merge"),
    ],
)
def test_errors_are_named(nodes, message):
    with pytest.raises(EvaluationError, match=message):
        loaded(X, TRUE, *nodes).run({"x": 1.0}, "y")


def test_endless_recursion_is_refused():
    body = node("again", "f", "a", attrs="", field="node_def")
    model = loaded(
        X, node("y", "f", "x", attrs=""), f"library {{ {function('f', body, 'again:r:0')} }}"
    )
    with pytest.raises(LimitError, match="in the function 'f': calls are nested past"):
        model.run({"x": 1.0}, "y")


def endless_frames():
    frame = 'attr { key: "frame_name" value { s: "loop" } }'
    constant = (
        'attr { key: "is_constant" value { b: true } } attr { key: "T" value { type: DT_BOOL } }'
    )
    return loaded(
        X,
        TRUE,
        node("enter", "Enter", "x", attrs=FLOAT + frame),
        node("go", "Enter", "yes", attrs=frame + constant),
        node("merge", "Merge", "enter", "next", attrs=FLOAT + 'attr { key: "N" value { i: 2 } }'),
        node("switch", "Switch", "merge", "go"),
        node("next", "NextIteration", "switch:1"),
        node("y", "Exit", "switch"),
    )


def endless_while():
    same = function("same", "", "a")
    attrs = 'attr { key: "T" value { list { type: DT_FLOAT } } }' + "".join(
        f'attr {{ key: "{key}" value {{ func {{ name: "same" }} }} }}' for key in ("cond", "body")
    )
    return loaded(X, node("y", "While", "x", attrs=attrs), f"library {{ {same} }}")


@pytest.mark.parametrize("build", [endless_frames, endless_while])
def test_an_endless_loop_is_refused(build, monkeypatch):
    monkeypatch.setattr(execution, "MAX_LOOP_ITERATIONS", 50)
    with pytest.raises(LimitError, match="limit of 50 iterations"):
        build().run({"x": 1.0}, "y")


def test_steps_are_limited(monkeypatch):
    monkeypatch.setattr(evaluator, "MAX_EVALUATION_STEPS", 20)
    monkeypatch.setattr(evaluator, "FREE_RUNS", 5)
    with pytest.raises(LimitError, match="limit of 20 steps"):
        endless_frames().run({"x": 1.0}, "y")
    assert chain(30).run({"x": 1.0}, "y") == {"y": 1.0}


def test_a_generic_function_with_a_list_argument():
    generic = 'attr { key: "T" value { placeholder: "T" } }'
    count = 'attr { key: "N" value { placeholder: "N" } }'
    body = node("total", "AddN", "a", attrs=generic + count, field="node_def")
    body += node("out", "Square", "total:sum:0", attrs=generic, field="node_def")
    declared = 'attr { name: "T" type: "type" } attr { name: "N" type: "int" }'
    typed = 'type_attr: "T" number_attr: "N"'
    library = function("f", body, "out:y:0", typed, declared, result_type='type_attr: "T"')
    call = node("y", "f", "x", "x", "x", attrs=FLOAT + 'attr { key: "N" value { i: 3 } }')
    assert loaded(X, call, f"library {{ {library} }}").run({"x": 2.0}, "y") == {"y": 36.0}
