"""A Keras model as a flat list of nodes, with nested layers expanded."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import keras

from pathtune.networks._compat import get_producer, has_own_variables, list_sublayers


@dataclass(frozen=True)
class TensorRef:
    """Refers to the model's input (index 0) or to an output of a node."""

    index: int


@dataclass(frozen=True, eq=False)
class Node:
    """One call of a layer or operation. `arguments` is (args, kwargs), with `TensorRef`s."""

    name: str
    operation: Any
    arguments: Any
    inputs: tuple[TensorRef, ...]
    outputs: tuple[TensorRef, ...]
    shape: tuple[int, ...]


@dataclass(frozen=True)
class Graph:
    """Nodes in forward order. The last one gives the model's output."""

    nodes: tuple[Node, ...]
    consumer_counts: Counter[TensorRef]
    # For each index between nodes that only one tensor crosses, that tensor.
    cuts: dict[int, TensorRef]

    def is_chained(self, index: int) -> bool:
        """Whether node `index` reads only the previous node, and is its only consumer."""
        inputs = self.nodes[index].inputs
        return (
            index > 0
            and inputs == self.nodes[index - 1].outputs
            and self.consumer_counts[inputs[0]] == 1
        )


def flatten_model(model: keras.Model) -> Graph:
    refs = {id(model.inputs[0]): TensorRef(0)}
    nodes: list[Node] = []
    # `refs` is keyed by id, so the tensors of expanded layers must not be garbage-collected.
    expanded_tensors: list[Any] = []

    def visit(tensor: Any, prefix: str) -> Iterator[tuple[Any, str]]:
        operation, call, index = get_producer(tensor)
        for input_tensor in call.input_tensors:
            yield input_tensor, prefix
        args, kwargs = call.arguments.args, call.arguments.kwargs
        expanded = _expand_container(operation, args, kwargs)
        if expanded is not None:
            expanded_tensors.append(expanded)
            inner = prefix if isinstance(operation, keras.Model) else f"{prefix}{operation.name}/"
            yield expanded[index], inner
            refs[id(tensor)] = refs[id(expanded[index])]
            return
        refs.update({id(out): TensorRef(len(refs) + n) for n, out in enumerate(call.outputs)})
        arguments = keras.tree.map_structure(
            lambda value: refs[id(value)] if isinstance(value, keras.KerasTensor) else value,
            (list(args), kwargs),
        )
        inputs = tuple(dict.fromkeys(refs[id(input_tensor)] for input_tensor in call.input_tensors))
        outputs = tuple(refs[id(out)] for out in call.outputs)
        shape = tuple(call.outputs[0].shape[1:])
        nodes.append(Node(prefix + operation.name, operation, arguments, inputs, outputs, shape))

    # Depth first with an explicit stack: deep networks exceed Python's recursion limit.
    stack = [visit(model.outputs[0], "")]
    while stack:
        dependency = next(stack[-1], None)
        if dependency is None:
            stack.pop()
        elif id(dependency[0]) not in refs:
            stack.append(visit(*dependency))
    consumer_counts = Counter(ref for node in nodes for ref in node.inputs)
    return Graph(tuple(nodes), consumer_counts, _find_cuts(nodes, consumer_counts))


def _expand_container(operation: Any, args: Any, kwargs: Any) -> list[Any] | None:
    """Call a container's body on symbolic tensors, which exposes the layers inside it."""
    sublayers = list_sublayers(operation)[1:]
    owns_weights = sublayers and has_own_variables(operation)
    if not sublayers or owns_weights or isinstance(operation, keras.layers.MultiHeadAttention):
        return None
    try:
        if isinstance(operation, keras.Function):
            return list(keras.tree.flatten(keras.Function.call(operation, args[0])))
        outputs = list(keras.tree.flatten(operation.call(*args, **kwargs)))
        return None if _uses_unknown_size(outputs, keras.tree.flatten((args, kwargs))) else outputs
    except TypeError, ValueError, NotImplementedError:
        # The body needs concrete tensors, for the batch size for example. It then stays one node.
        return None


def _uses_unknown_size(outputs: list[Any], inputs: list[Any]) -> bool:
    """Whether a reshape between them has recorded a symbolic size, such as the batch's, as None."""
    pending, visited = list(outputs), set(map(id, inputs))
    while pending:
        if isinstance(tensor := pending.pop(), keras.KerasTensor) and id(tensor) not in visited:
            visited.add(id(tensor))
            operation, call, _ = get_producer(tensor)
            if None in getattr(operation, "newshape", ()):
                return True
            pending += call.input_tensors
    return False


def _find_cuts(nodes: list[Node], consumer_counts: Counter[TensorRef]) -> dict[int, TensorRef]:
    pending_counts = Counter(consumer_counts)
    live = {TensorRef(0)}
    cuts = {0: TensorRef(0)}
    for index, node in enumerate(nodes, start=1):
        pending_counts.subtract(node.inputs)
        live = {ref for ref in live.union(node.outputs) if pending_counts[ref]}
        if len(live) == 1:
            cuts[index] = next(iter(live))
    cuts[len(nodes)] = nodes[-1].outputs[0]
    return cuts
