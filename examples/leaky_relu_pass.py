"""A pass of your own. Run it with

tfg optimize model.pb -o leaky.pb --plugin leaky_relu_pass.py --passes 'leaky-relu{alpha=0.1}'
"""

from tfg_ir import Graph
from tfg_ir.passes.context import PassContext
from tfg_ir.passes.declaration import graph_pass


@graph_pass("leaky-relu")
def leaky_relu(
    graph: Graph, context: PassContext, *, alpha: float = 0.2, skip: tuple[str, ...] = ()
) -> bool:
    """Turn each Relu into a LeakyRelu, except for the nodes named in `skip`."""
    relus = [relu for relu in graph.find("Relu") if relu.name not in skip]
    for relu in relus:
        b = graph.before(relu)
        leaky = b.LeakyRelu(relu.inputs[0], alpha=alpha, device=relu.device, after=relu.controls)
        relu.output.replace_uses(leaky)
        relu.token.replace_uses(leaky.op.token)
        relu.erase()
        leaky.op.set_name(relu.name)
    context.statistics["activations replaced"] += len(relus)
    return bool(relus)
