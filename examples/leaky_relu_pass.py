"""A pass of your own. Run it with

tfg optimize model.pb -o leaky.pb --plugin leaky_relu_pass.py --passes 'leaky-relu{alpha=0.1}'
"""

from tfg_ir import Graph, PassContext, graph_pass


@graph_pass("leaky-relu")
def leaky_relu(
    graph: Graph, context: PassContext, *, alpha: float = 0.2, skip: tuple[str, ...] = ()
) -> bool:
    """Turn each Relu into a LeakyRelu, except for the nodes named in `skip`."""
    relus = [relu for relu in graph.find("Relu") if relu.name not in skip]
    for relu in relus:
        with graph.before(relu) as b:
            relu.replace_with(b.LeakyRelu(relu.inputs[0], alpha=alpha))
    context.statistics["activations replaced"] += len(relus)
    return bool(relus)
