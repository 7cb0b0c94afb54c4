"""Runs a model directory in Keras, and an exported file in its own runtime, without TensorFlow."""

import os
from pathlib import Path
from typing import Protocol

import numpy as np

from pathtune.core.errors import PathtuneError
from pathtune.core.output_suppression import suppress_output
from pathtune.inference.metadata import SAVEDMODEL_CARD_PATH, ModelMetadata
from pathtune.networks import import_keras
from pathtune.networks.heads import count_head_layers

# An export's only output is the probabilities. The head's input is a tensor of this name, which
# becomes a second output when the file is loaded. Exports before 0.4.0 lack it.
FEATURES_TENSOR = "pathtune_features"
# Larger batches leave the processor's cache, and are slower.
EXPORT_BATCH_SIZE = 8


class Runtime(Protocol):
    metadata: ModelMetadata
    batch_size: int

    def run(self, pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        """The probabilities of one batch, and the features that the head reads."""


def load_runtime(path: Path, metadata: ModelMetadata | None = None) -> Runtime:
    """`path` is a model directory, or an ONNX or LiteRT file, which may not yet hold `metadata`."""
    if (path / SAVEDMODEL_CARD_PATH).is_file():
        raise PathtuneError(
            f"{path} is a SavedModel. Specify the model directory, or an ONNX or LiteRT export."
        )
    if not path.exists():
        raise PathtuneError(f"{path} does not exist. Specify a model directory or an export.")
    if path.is_dir():
        return KerasRuntime(path)
    content = path.read_bytes()
    try:
        return (LiteRtRuntime if content[4:8] == b"TFL3" else OnnxRuntime)(path, content, metadata)
    except ImportError as error:
        raise PathtuneError(
            f"Running {path} needs {error.name}: install pathtune with its `export` extra."
        ) from error
    except PathtuneError:
        raise
    except Exception as error:
        # A foreign file makes the runtimes raise errors of many types.
        raise PathtuneError(
            f"{path} is no intact ONNX or LiteRT file of `pathtune export`. Specify one, or a "
            "model directory such as data/model."
        ) from error


class KerasRuntime:
    """It computes in float32."""

    def __init__(self, directory: Path) -> None:
        self.metadata = ModelMetadata.load(directory)
        import_keras()
        from pathtune.networks.backbones import load_model
        from pathtune.networks.network import Network
        from pathtune.networks.verification import verify_network

        self._network = Network(load_model(directory / "model.keras"))
        verify_network(self._network, self.metadata.card.backbone)
        self.batch_size = self._network.batch_size
        self._head_index = self._network.end - count_head_layers(len(self.metadata.card.head))

    def run(self, pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        network, index = self._network, self._head_index
        features = network.infer(network.pretrained, pixels, 0, index)
        return network.infer(network.pretrained, features, index, network.end), features


class OnnxRuntime:
    batch_size = EXPORT_BATCH_SIZE

    def __init__(self, path: Path, content: bytes, metadata: ModelMetadata | None) -> None:
        import onnxruntime

        if (name := FEATURES_TENSOR.encode()) in content:
            # ModelProto(graph={output: [{name}]}), which merges into the model. Importing `onnx` to
            # serialize it would take longer than a prediction.
            content += bytes([0x3A, len(name) + 4, 0x62, len(name) + 2, 0x0A, len(name)]) + name
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4
        options.intra_op_num_threads = os.process_cpu_count() or 1
        # Idle threads would compete with those that decode images.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        self._session = onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])
        properties = self._session.get_modelmeta().custom_metadata_map
        self.metadata = metadata or ModelMetadata.from_onnx_properties(properties, path)

    def run(self, pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        outputs, *features = self._session.run(None, {"pixels": pixels.astype(np.float32)})
        return outputs, next(iter(features), None)


class LiteRtRuntime:
    batch_size = EXPORT_BATCH_SIZE

    def __init__(self, path: Path, content: bytes, metadata: ModelMetadata | None) -> None:
        from ai_edge_litert.interpreter import Interpreter
        from ai_edge_litert.tools import flatbuffer_utils

        self.metadata = metadata or ModelMetadata.from_litert_file(path)
        model = flatbuffer_utils.convert_bytearray_to_object(content)
        graph, name = model.subgraphs[0], FEATURES_TENSOR.encode()
        features = [index for index, tensor in enumerate(graph.tensors) if tensor.name == name]
        graph.outputs = self._outputs = [*map(int, graph.outputs), *features]
        self._input = int(graph.inputs[0])
        with suppress_output():
            self._interpreter = Interpreter(
                model_content=bytes(flatbuffer_utils.convert_object_to_bytearray(model)),
                num_threads=os.process_cpu_count(),
            )
            self._interpreter.allocate_tensors()

    def run(self, pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        results = []
        # One at a time, as the file states: another size makes the interpreter allocate again.
        for image in pixels.astype(np.float32):
            self._interpreter.set_tensor(self._input, image[None])
            self._interpreter.invoke()
            results.append([self._interpreter.get_tensor(index)[0] for index in self._outputs])
        outputs, *features = map(np.array, zip(*results, strict=True))
        return outputs, next(iter(features), None)
