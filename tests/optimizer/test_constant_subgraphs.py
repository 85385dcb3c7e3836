"""Chains of constants that are folded at once end as if each node had been folded in turn."""

import numpy as np
import pytest
import tensorflow as tf
from support import random_graphs
from support.optimizing import ops_of, optimized, weights

import tfg_ir
from tfg_ir.transforms import constant_subgraphs, optimize

X, VARIANCE, MEAN = weights(2, 4), abs(weights(4)), weights(4)


def normalized(x):
    scale = tf.math.rsqrt(tf.reshape(VARIANCE, [1, 4]) + 1e-3, name="scale")
    return x * scale + -tf.reshape(MEAN, [1, 4]) * scale


def both_ways(monkeypatch, run):
    at_once = run()
    monkeypatch.setattr(optimize, "fold_subgraphs", lambda *arguments: False)
    return at_once, run()


def test_the_graph_is_the_one_that_the_rule_gives(monkeypatch):
    at_once, in_turn = both_ways(monkeypatch, lambda: optimized(normalized, X, tolerance=1e-6))
    assert ops_of(at_once) == {"Mul": 1, "AddV2": 1}
    assert at_once.to_bytes() == in_turn.to_bytes()


@pytest.mark.parametrize("seed", range(200, 215))
def test_a_random_graph_keeps_the_same_ops(seed, monkeypatch):
    sample = random_graphs.Generator(seed).sample()
    results = both_ways(monkeypatch, lambda: random_graphs.optimized(sample.graph_def, sample)[0])
    at_once, in_turn = (sorted(node.op for node in result.node) for result in results)
    assert at_once == in_turn


def test_the_rest_is_folded_in_turn_once_too_much_is_held(monkeypatch):
    monkeypatch.setattr(constant_subgraphs, "_MAX_HELD_BYTES", 20)
    assert ops_of(optimized(normalized, X, tolerance=1e-6)) == {"Mul": 1, "AddV2": 1}


def test_a_node_in_the_chain_that_is_fed_stays():
    feed = {"scale:0": weights(1, 4)}
    assert ops_of(optimized(normalized, X, tolerance=1e-6, feed=feed))["Mul"] == 2


def test_a_node_in_the_chain_may_be_an_output_too():
    def build(x):
        y = normalized(x)
        return y, x.graph.get_tensor_by_name("scale:0")

    assert ops_of(optimized(build, X, tolerance=1e-6)) == {"Mul": 1, "AddV2": 1}


def test_skipping_the_rule_skips_this_too():
    assert ops_of(optimized(normalized, X, skip=["fold-constants"]))["Rsqrt"] == 1


def test_a_users_rule_sees_the_nodes_first():
    seen = []

    @tfg_ir.rule(tfg_ir.P.Rsqrt("x"))
    def note(b, op):
        seen.append(op.name)

    optimized(normalized, X, tolerance=1e-6, rules=[note])
    assert "scale" in seen


def test_an_exact_start_does_not_hide_a_step_at_its_edge():
    def build():
        powers = tf.reshape(np.float32(2) ** np.arange(1, 25, dtype="float32"), [4, 6]) * 1.0
        return tf.math.ceil(tf.math.log(powers) / tf.math.log(tf.sqrt(4.0)))

    assert ops_of(optimized(build)) == {"Log": 2, "RealDiv": 1, "Ceil": 1}


def test_a_constant_that_a_chain_reads_twice_is_given_back_to_the_budget():
    def build(x):
        for _ in range(40):
            w = tf.constant(weights(128, 128))
            x = x @ (w * tf.math.rsqrt(tf.reduce_sum(tf.square(w), 0)))
        return x

    assert ops_of(optimized(build, weights(2, 128), tolerance=1e-4)) == {"MatMul": 40}


def test_a_node_that_numpy_cannot_hold_stays():
    graph = tfg_ir.Graph()
    b = graph.builder()
    b.Neg(b.const(tfg_ir.Tensor(tfg_ir.Tensor.of(0.0).dtype, (0, 2**62), b"")), name="y")
    model = tfg_ir.Model(graph)
    model.optimize(outputs="y")
    assert model.graph["y"].is_a("Neg")
