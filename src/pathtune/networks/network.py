"""A backbone that can run any range of its nodes on any weights."""

from collections.abc import Collection, Mapping
from contextlib import nullcontext
from typing import Any

import keras
import numpy as np
from keras import ops

from pathtune.core.geopath import CLASSIFIER_GENE, Geopath
from pathtune.networks import backend, kernels
from pathtune.networks.backend import Function, compile_function, has_gpu, resolve_dtype
from pathtune.networks.genes import find_genes
from pathtune.networks.graph import TensorRef, flatten_model
from pathtune.networks.weights import GeneWeights, Tensor, Weights, convert_to_tensors

# A single image would be rounded differently than in any batch.
MIN_BATCH_SIZE = 2


class Network:
    """A view of `model` for training. The model itself is never changed."""

    def __init__(self, model: keras.Model, precision: str = "float32") -> None:
        self.model = model
        self.graph = flatten_model(model)
        self.genes = find_genes(self.graph)
        self.end = len(self.graph.nodes)
        self.gene_names = [*(gene.name for gene in self.genes), CLASSIFIER_GENE]
        self.feature_count = self.graph.nodes[-1].shape[-1]
        self._precision, self.dtype = precision, resolve_dtype(precision)
        self.pretrained: Weights = tuple(
            convert_to_tensors({key: value.numpy() for key, value in gene.named_variables.items()})
            for gene in self.genes
        )
        size = model.inputs[0].shape[1]
        # Sized so that a batch's activations stay in the processor's cache.
        batch_size = int(np.clip((128 if has_gpu() else 16) * (224 / size) ** 2, 4, 128))
        self.batch_size = batch_size - batch_size % 8 or batch_size
        self._functions: dict[tuple[int, int], Function] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        # Compiled code does not pickle, and the graph refers to the model's parts by id.
        return Network, (self.model, self._precision)

    @classmethod
    def create_identity(cls, width: int) -> Network:
        """The network without genes, for training heads on cached features."""
        features = keras.Input((width,))
        return cls(keras.Model(features, keras.layers.Identity()(features)))

    def find_cut_index(self, geopath: Geopath) -> int:
        """The last node index below every adjustable gene that a single tensor crosses."""
        first = geopath.index(True)
        if first == 0:
            return 0
        limit = self.genes[first].first_node if first < len(self.genes) else self.end
        index = max(index for index in self.graph.cuts if index <= limit)
        return index if self.list_genes_between(0, index) else 0

    def list_genes_between(self, start: int, stop: int) -> list[int]:
        spans = enumerate(gene.variables for gene in self.genes)
        return [index for index, nodes in spans if any(start <= node < stop for node in nodes)]

    def infer(self, weights: Weights, inputs: Tensor, start: int, stop: int) -> np.ndarray:
        """Run nodes `start` to `stop`. `batch_size` is halved whenever memory runs out."""
        if start == stop:
            return np.asarray(inputs)
        used = {gene: weights[gene] for gene in self.list_genes_between(start, stop)}
        parts, count = [], 0
        while count < len(inputs):
            batch = inputs[count : count + self.batch_size]
            try:
                parts.append(self._infer_batch(used, batch, start, stop))
                count += len(batch)
            except MemoryError:
                if self.batch_size == MIN_BATCH_SIZE:
                    raise
                self.batch_size = max(self.batch_size // 2, MIN_BATCH_SIZE)
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def _infer_batch(
        self, weights: Mapping[int, GeneWeights], batch: Tensor, start: int, stop: int
    ) -> np.ndarray:
        if (start, stop) not in self._functions:
            self._functions[start, stop] = compile_function(
                lambda w, x: self.run(w, x, start, stop)[0], dynamic_axes="batch"
            )
        # Padded, so that few shapes are ever compiled.
        count = len(batch)
        size = self.batch_size if backend.uses_xla() else min(count + -count % 8, self.batch_size)
        size = size if count > MIN_BATCH_SIZE else MIN_BATCH_SIZE
        padded = batch if count == size else np.resize(batch, (size, *batch.shape[1:]))
        precision = backend.disable_tf32() if self.dtype == "float32" else nullcontext()
        with precision, backend.translate_memory_errors():
            return np.asarray(self._functions[start, stop](weights, padded))[:count]

    def run(
        self,
        weights: Mapping[int, GeneWeights],
        x: Tensor,
        start: int,
        stop: int,
        differentiated: bool = False,
        batch_norm_genes: Collection[int] = (),
        geopath: Tensor | None = None,
    ) -> tuple[Tensor, dict[int, GeneWeights]]:
        """The output of nodes `start` to `stop`, and the new statistics of `batch_norm_genes`.

        Of those genes, the ones that are fixed in the tensor `geopath` use running statistics.
        """
        values = {
            id(variable): gene_weights[key]
            for gene, gene_weights in weights.items()
            for key, variable in self.genes[gene].named_variables.items()
        }
        training_nodes = {
            node: None if geopath is None else geopath[gene]
            for gene in batch_norm_genes
            for node in self.genes[gene].variables
        }
        updates: kernels.Values = {}
        tensors = {self.graph.cuts[start]: ops.cast(x, self.dtype if start else "float32")}

        def resolve(value: Any) -> Any:
            return tensors[value] if isinstance(value, TensorRef) else value

        nodes = self.graph.nodes
        for index in range(start, stop):
            node, layer = nodes[index], nodes[index].operation
            if node.outputs[0] in tensors:
                continue
            args, kwargs = keras.tree.map_structure(resolve, node.arguments)
            if index in training_nodes and isinstance(layer, keras.layers.BatchNormalization):
                y, statistics = kernels.train_batch_norm(
                    layer, args[0], values, self.dtype, training_nodes[index]
                )
                updates |= statistics
            elif index + 1 < stop and index + 1 not in training_nodes and self._can_fold(index):
                node = nodes[index + 1]
                y = kernels.run_convolution(layer, node.operation, args[0], values, self.dtype)
            else:
                # Pixels are scaled in float32, before the first gene.
                dtype = (
                    self.dtype if self.genes and index >= self.genes[0].first_node else "float32"
                )
                y = kernels.run_layer(layer, args, kwargs, values, dtype, differentiated)
            tensors.update(zip(node.outputs, keras.tree.flatten(y), strict=True))
        y = tensors[self.graph.cuts[stop]]
        changed = {
            gene: {
                key: updates[id(variable)]
                for key, variable in self.genes[gene].named_variables.items()
                if id(variable) in updates
            }
            for gene in batch_norm_genes
        }
        return ops.cast(y, "float32" if stop == self.end else self.dtype), changed

    def _can_fold(self, index: int) -> bool:
        layer, next_layer = (node.operation for node in self.graph.nodes[index : index + 2])
        return self.graph.is_chained(index + 1) and kernels.can_fold(layer, next_layer)
