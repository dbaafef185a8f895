"""Records the torch operations of a recurrent step, to repeat them without its Python or `vmap`'s."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, fx
from torch.fx.experimental.proxy_tensor import make_fx

_aten = torch.ops.aten
_RESHAPES = (_aten.expand.default, _aten.view.default, _aten._unsafe_view.default)


class Trace:
    """`function(weights, *inputs)`, for tensors with the shapes of these. Autograd sees its operations.

    The function must change none of its arguments, draw no noise, and not switch gradients off.
    """

    def __init__(self, function: Callable[..., Any], weights: dict[str, Tensor], *inputs: Tensor) -> None:
        self.weights = list(weights.values())
        with torch.no_grad():
            traced = make_fx(torch.func.functionalize(function))(weights, *inputs)
        graph: Any = traced.graph
        _drop_idle_reshapes(graph)
        given, results = graph.find_nodes(op="placeholder"), graph.output_node()

        varying = {*given[len(weights) :], results}
        for node in graph.nodes:
            if varying.intersection(node.all_input_nodes):
                varying.add(node)
        handed = [node for node in graph.nodes if node not in varying and varying.intersection(node.users)]
        self._once = _part(traced, given[: len(weights)], handed)
        self._each = _part(traced, handed + given[len(weights) :], results.args[0])

    def bind(self) -> Callable[..., Any]:
        """The function of the inputs, until the weights change. What depends on them alone is done here."""
        return partial(self._each, *self._once(*self.weights))


def _drop_idle_reshapes(graph: Any) -> None:
    for node in graph.nodes:
        if node.target in _RESHAPES and node.meta["val"].shape == node.args[0].meta["val"].shape:
            node.replace_all_uses_with(node.args[0])
    graph.eliminate_dead_code()


def _part(root: fx.GraphModule, given: list[fx.Node], results: Sequence[fx.Node]) -> Callable[..., Any]:
    """The function from some of a graph's values to others."""
    graph = fx.Graph()
    copies = {node: graph.placeholder(node.name) for node in given}
    for node in root.graph.nodes:
        is_new = node.op not in ("placeholder", "output") and node not in copies
        if is_new and all(needed in copies for needed in node.all_input_nodes):
            copies[node] = graph.node_copy(node, copies.__getitem__)
    graph.output([copies[node] for node in results])
    graph.eliminate_dead_code()
    return fx.GraphModule(root, graph).forward
