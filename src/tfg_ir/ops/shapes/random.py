"""Random numbers."""

from __future__ import annotations

from tfg_ir.ops.shapes.facts import Fact
from tfg_ir.ops.shapes.rules import Outputs, fixed, like_input, shape
from tfg_ir.ops.shapes.sizes import Shape

like_input(0, "RandomShuffle StatelessShuffle")
fixed((3,), "RngReadAndSkip")
fixed((), "StatelessRandomGetAlg")
fixed([(1,), (2,)], "StatelessRandomGetKeyCounter")
fixed([(1,), (2,), ()], "StatelessRandomGetKeyCounterAlg")


@shape(
    "RandomStandardNormal RandomUniform RandomUniformInt TruncatedNormal",
    "ParameterizedTruncatedNormal StatelessParameterizedTruncatedNormal StatelessRandomBinomial",
    "StatelessRandomGammaV2 StatelessRandomGammaV3 StatelessRandomNormal StatelessRandomNormalV2",
    "StatelessRandomPoisson StatelessRandomUniform StatelessRandomUniformV2",
    "StatelessRandomUniformFullInt StatelessRandomUniformFullIntV2 StatelessRandomUniformInt",
    "StatelessRandomUniformIntV2 StatelessTruncatedNormal StatelessTruncatedNormalV2",
)
def sample(dims: Fact, *_: Fact) -> Shape:
    return dims.items


@shape(
    "StatefulStandardNormalV2 StatefulTruncatedNormal StatefulUniform StatefulUniformFullInt",
    "StatefulUniformInt",
)
def sample_from_generator(state: Fact, algorithm: Fact, dims: Fact, *_: Fact) -> Shape:
    return dims.items


@shape("RandomGamma RandomPoisson RandomPoissonV2")
def sample_each(dims: Fact, parameters: Fact) -> Shape:
    return dims.items + parameters.dims


@shape("Multinomial StatelessMultinomial")
def multinomial(logits: Fact, count: Fact, *_: Fact) -> Shape:
    return (logits.ranked(2)[0], count.item)


@shape(
    "UniformCandidateSampler LogUniformCandidateSampler LearnedUnigramCandidateSampler",
    "FixedUnigramCandidateSampler",
)
def candidates(classes: Fact, *, num_true: int, num_sampled: int) -> Outputs:
    return [(num_sampled,), (classes.ranked(2)[0], num_true), (num_sampled,)]
