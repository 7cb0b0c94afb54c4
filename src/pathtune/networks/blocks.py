"""Networks whose features are the pooled outputs of several blocks, as in Head2Toe."""

import re
from collections.abc import Sequence
from typing import Any

import keras
from keras import layers

from pathtune.networks.backbones import pool_features
from pathtune.networks.graph import Node, TensorRef
from pathtune.networks.head_inputs import HeadInputs
from pathtune.networks.network import Network

# The last block is the backbone's own output.
MAX_BLOCK_COUNT = 4
_ADDED_NAME = re.compile(r"blocks|block_(scaling|\d+_(features|\w+_token))")


def find_block_ends(network: Network) -> list[int]:
    """The cut index at the end of each block, from the lowest to the last.

    A convolutional block ends where the resolution changes. A transformer is divided into quarters.
    """
    nodes, genes = network.graph.nodes, network.genes
    if not all(map(_is_serializable, nodes)):
        return [network.end]
    last_node = genes[-1].first_node if genes else 0
    # For each number of genes, the first cut with as many whole genes below it.
    cuts: dict[int, int] = {}
    for cut in sorted(cut for cut in network.graph.cuts if 0 < cut <= last_node):
        shape, gene_count = nodes[cut - 1].shape, len(network.list_genes_between(0, cut))
        is_in_gene = any(gene.first_node < cut <= max(gene.variables) for gene in genes)
        if gene_count and not is_in_gene and len(shape) in (2, 3) and all(shape):
            is_activation = isinstance(nodes[cut - 1].operation, layers.Activation | layers.ReLU)
            if gene_count not in cuts or (is_activation and cuts[gene_count] == cut - 1):
                cuts[gene_count] = cut
    if cuts and any(gene.kind == "attention" for gene in genes):
        targets = (len(genes) * index / MAX_BLOCK_COUNT for index in range(1, MAX_BLOCK_COUNT))
        ends = {cuts[min(cuts, key=lambda count: abs(count - target))] for target in targets}
    else:
        by_resolution = {nodes[cut - 1].shape[0]: cut for cut in cuts.values()}
        by_resolution.pop(nodes[last_node].shape[0], None)
        ends = set(by_resolution.values())
    return [*sorted(ends)[1 - MAX_BLOCK_COUNT :], network.end]


def create_block_network(
    network: Network, inputs: HeadInputs | None = None
) -> tuple[Network, list[int]]:
    """The network for `inputs`, or else for all blocks, and the width of each of its blocks.

    It shares its layers with `network`, and its genes are the first ones of `network`.
    """
    ends = find_block_ends(network)
    if len(ends) == 1:
        return network, [network.feature_count]
    ends = [ends[block - 1] for block in inputs.blocks] if inputs else ends
    pixels = keras.Input(network.model.inputs[0].shape[1:], name="pixels")
    tensors = _rebuild_nodes(network.graph.nodes[: ends[-1]], pixels)
    blocks = [
        pool_features(tensors[network.graph.cuts[end]], "average", f"block_{end}_") for end in ends
    ]
    x = layers.Concatenate(name="blocks")(blocks) if len(blocks) > 1 else blocks[0]
    if inputs:
        # The ONNX converter turns the constants of `Normalization` into inputs.
        scale, offset = (1 / inputs.scale).tolist(), (-inputs.mean / inputs.scale).tolist()
        x = layers.Rescaling(scale, offset, name="block_scaling")(x)
    model = keras.Model(pixels, x, name="backbone")
    return Network(model, network.dtype), [block.shape[-1] for block in blocks]


def _is_serializable(node: Node) -> bool:
    """A container can have inner layers that are saved only through it. Identities are skipped."""
    try:
        if not isinstance(node.operation, layers.Identity):
            type(node.operation).from_config(node.operation.get_config())
    except NotImplementedError, TypeError, ValueError, KeyError:
        return False
    return True


def _rebuild_nodes(nodes: Sequence[Node], pixels: Any) -> dict[TensorRef, Any]:
    """Call each node on symbolic tensors, without the containers that held them."""
    # Layers of different containers can have one name, which a flat model does not allow.
    names = {pixels.name}
    for operation in dict.fromkeys(node.operation for node in nodes):
        # A backbone that is an earlier model has the layers that `create_block_network` adds.
        if _ADDED_NAME.fullmatch(operation.name):
            operation.name = f"earlier_{operation.name}"
        while operation.name in names:
            operation.name += f"_{len(names)}"
        names.add(operation.name)
    tensors = {TensorRef(0): pixels}
    for node in nodes:
        args, kwargs = keras.tree.map_structure(
            lambda value: tensors[value] if isinstance(value, TensorRef) else value, node.arguments
        )
        is_identity = isinstance(node.operation, layers.Identity)
        outputs = keras.tree.flatten(args[0] if is_identity else node.operation(*args, **kwargs))
        tensors.update(zip(node.outputs, outputs, strict=True))
    return tensors
