"""Lifting the control flow of TensorFlow 1 into If, Case and While.

`lifter` runs the steps. `plan` decides what can be lifted. `tensor_lists` turns the arrays into
values, and `predication` takes out the Switches and Merges. Then `loops` and `branches` move the
nodes into regions.
"""

from __future__ import annotations

from tfg_ir.dialect.graphs import Graph, Module, is_generic
from tfg_ir.ir.kinds import Trait
from tfg_ir.ir.operations import Operation
from tfg_ir.passes.context import PassContext


def functionalize(module: Module, context: PassContext) -> bool:
    """Lift Switch, Merge and Enter into If, Case and While, and TensorArrays into tensor lists.

    The new ops have regions, which become functions when the model is written as a proto. A Merge
    or an Exit leaves an Identity under its name, and nodes inside that nothing needs are removed.
    What cannot be lifted stays as it is, with a note that names the node in the way.
    """
    if not any(map(_is_old, module.walk())):
        return False
    from tfg_ir.transforms.functionalize.lifter import Lifter  # most exports have no need of it

    lifter = Lifter(module, context)
    for graph in module.graphs:
        blocks = {op.block: None for op in graph.regions[0].walk() if _is_old(op)}
        for block in blocks:
            if block is not None and block.parent and block.parent.block and not is_generic(graph):
                lifter.run(graph, block)
    if lifter.changed and module.graph is not None:
        _release_names(module.graph, context)
    return lifter.changed


def _release_names(graph: Graph, context: PassContext) -> None:
    """Forget the records of what was lifted, and the outputs that only those made."""
    boundary, metagraph = context.boundary, context.metagraph
    boundary.outputs -= {name for name in boundary.outputs if name not in graph}
    if metagraph is not None and metagraph.module is graph.module:
        metagraph.drop_stale_gradient_contexts()
        boundary.outputs -= boundary.for_gradients - metagraph.boundary().outputs


def _is_old(op: Operation) -> bool:
    return op.kind.has(Trait.DATAFLOW) or op.kind.name.startswith("TensorArray")
