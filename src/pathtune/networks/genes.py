"""The genes of a network, found from its structure."""

import math
from dataclasses import dataclass
from posixpath import commonpath
from typing import Any

import keras
from keras import layers

from pathtune.networks._compat import list_sublayers
from pathtune.networks.graph import Graph, Node
from pathtune.networks.weights import is_statistic


@dataclass(frozen=True)
class Gene:
    """Layers that are fixed or adjustable together."""

    name: str
    kind: str
    # For each node of the gene, its variables under names that are unique within the gene.
    variables: dict[int, dict[str, keras.Variable]]
    # Multiply-adds for one image.
    cost: int

    @property
    def first_node(self) -> int:
        return min(self.variables)

    @property
    def named_variables(self) -> dict[str, keras.Variable]:
        return {key: value for node in self.variables.values() for key, value in node.items()}

    @property
    def parameters(self) -> int:
        named = self.named_variables.items()
        return sum(math.prod(value.shape) for key, value in named if not is_statistic(key))


def find_genes(graph: Graph) -> tuple[Gene, ...]:
    """One gene for each convolution, dense layer, attention and transformer MLP.

    A normalisation or scale joins the layer whose output it alone reads; otherwise it prepares
    the input of the next layer and joins that one.
    """
    groups: list[list[int]] = []
    pending: list[int] = []
    is_chained = False
    seen: set[int] = set()
    for index, node in enumerate(graph.nodes):
        is_chained = is_chained and graph.is_chained(index)
        if not _list_tunable_variables(node) or id(node.operation) in seen:
            continue
        seen.add(id(node.operation))
        if not _list_kernels(node):
            (groups[-1] if is_chained else pending).append(index)
        elif (
            is_chained
            and _is_token_dense(node)
            and _is_token_dense(_find_main_node(graph, groups[-1]))
        ):
            groups[-1].append(index)
        else:
            groups.append([*pending, index])
            pending, is_chained = [], True
    if groups:
        groups[-1] += pending
    return tuple(_create_gene(graph, group) for group in groups)


def _list_tunable_variables(node: Node) -> list[Any]:
    # A container's own weights are tokens and position embeddings. They stay fixed, because
    # KerasHub does not save tuned position embeddings faithfully.
    leaves = [layer for layer in list_sublayers(node.operation) if len(list_sublayers(layer)) == 1]
    normalisers = (layers.Normalization,)
    return [v for leaf in leaves if not isinstance(leaf, normalisers) for v in leaf.weights]


def _list_kernels(node: Node) -> list[Any]:
    return [
        variable for variable in _list_tunable_variables(node) if variable.name.endswith("kernel")
    ]


def _is_token_dense(node: Node) -> bool:
    return isinstance(node.operation, layers.Dense) and len(node.shape) > 1


def _find_main_node(graph: Graph, group: list[int]) -> Node:
    return next(graph.nodes[index] for index in group if _list_kernels(graph.nodes[index]))


def _create_gene(graph: Graph, group: list[int]) -> Gene:
    nodes = [graph.nodes[index] for index in group]
    main_node = _find_main_node(graph, group)
    names = [node.name for node in nodes if _list_kernels(node)]
    if isinstance(main_node.operation, layers.MultiHeadAttention):
        kind = "attention"
    elif len(names) > 1:
        kind = "mlp"
    else:
        kind = "convolution" if len(_list_kernels(main_node)[0].shape) > 2 else "dense"
    name = commonpath(names)
    variables = {
        index: {
            f"{n}.{m}.{variable.name}": variable
            for m, variable in enumerate(_list_tunable_variables(node))
        }
        for n, (index, node) in enumerate(zip(group, nodes, strict=True))
    }
    cost = sum(
        math.prod(size or 1 for size in node.shape[:-1]) * math.prod(kernel.shape)
        for node in nodes
        for kernel in _list_kernels(node)
    )
    if kind == "attention":
        cost += 2 * math.prod(main_node.shape) * main_node.shape[0]
    return Gene("/".join(dict.fromkeys((name or main_node.name).split("/"))), kind, variables, cost)
