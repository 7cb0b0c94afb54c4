"""What Keras has no backend-neutral call for: device queries, gradients and compiling."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, Literal, cast

import keras
import numpy as np
import optree

from pathtune.core.errors import PathtuneError
from pathtune.networks._compat import call_concrete_function, has_cpu_feature

Function = Callable[..., Any]

BACKEND = keras.backend.backend()
if BACKEND == "tensorflow":
    import tensorflow as tf

    tf.get_logger().setLevel("ERROR")
    _MEMORY_ERROR: type[Exception] = tf.errors.ResourceExhaustedError
elif BACKEND == "jax":
    import jax

    _MEMORY_ERROR = jax.errors.JaxRuntimeError
else:
    raise PathtuneError(f"KERAS_BACKEND is {BACKEND}; pathtune trains under tensorflow or jax.")


@cache
def has_gpu() -> bool:
    if BACKEND == "jax":
        return bool(jax.default_backend() == "gpu")
    return bool(tf.config.get_visible_devices("GPU"))


def hide_gpus() -> None:
    """From this process alone, before its first operation. Its children still see them."""
    if BACKEND == "jax":
        jax.config.update("jax_platforms", "cpu")
    else:
        tf.config.set_visible_devices([], "GPU")


def uses_xla() -> bool:
    """Whether XLA compiles everything. Each new shape and each call then has a high cost."""
    return BACKEND == "jax" or has_gpu()


def put_on_device(array: np.ndarray) -> Any:
    return jax.device_put(array) if BACKEND == "jax" else tf.identity(array)


@contextmanager
def disable_tf32() -> Iterator[None]:
    """From Ampere on, a GPU otherwise rounds the operands of float32 products to 11 bits."""
    if BACKEND == "jax":
        with jax.default_matmul_precision("highest"):
            yield
        return
    was_enabled = tf.config.experimental.tensor_float_32_execution_enabled()
    tf.config.experimental.enable_tensor_float_32_execution(False)
    try:
        yield
    finally:
        tf.config.experimental.enable_tensor_float_32_execution(was_enabled)


@contextmanager
def translate_memory_errors() -> Iterator[None]:
    """Raise `MemoryError` where the backend runs out of memory."""
    try:
        yield
    except _MEMORY_ERROR as error:
        # JAX has one type for all errors of its runtime.
        if BACKEND != "jax" or "RESOURCE_EXHAUSTED" in str(error):
            raise MemoryError from error
        raise


def get_gpu_name() -> str | None:
    """The model of the GPU that computes, or None on a CPU."""
    if not has_gpu():
        return None
    if BACKEND == "jax":
        return str(jax.devices()[0].device_kind)
    return str(_get_tensorflow_gpu_details().get("device_name", "unknown model"))


def _get_tensorflow_gpu_details() -> Any:
    return tf.config.experimental.get_device_details(tf.config.list_physical_devices("GPU")[0])


def uses_avx2_kernels() -> bool:
    """Whether oneDNN computes with its kernels for CPUs without AVX-512."""
    lacks_avx512 = has_cpu_feature("AVX2") and not has_cpu_feature("AVX512F")
    return BACKEND == "tensorflow" and lacks_avx512 and not has_gpu()


def resolve_dtype(precision: str) -> str:
    """The type to compute in. `auto` is bfloat16 where the hardware has it, else float32."""
    if precision != "auto":
        return precision
    if not has_gpu():
        # Only TensorFlow's oneDNN convolutions use the CPU's bfloat16 instructions.
        has_bfloat16 = BACKEND == "tensorflow" and has_cpu_feature("AVX512BF16")
    elif BACKEND == "jax":
        has_bfloat16 = float(getattr(jax.devices()[0], "compute_capability", 0)) >= 8
    else:
        has_bfloat16 = _get_tensorflow_gpu_details().get("compute_capability", (0,))[0] >= 8
    return "bfloat16" if has_bfloat16 else "float32"


def compile_function(
    function: Function, elementwise: bool = False, dynamic_axes: Literal["", "batch", "all"] = ""
) -> Function:
    """`function` as a graph. On a CPU, XLA pays for elementwise work but not for convolutions.

    One graph serves all sizes of the last argument's `batch` axis, or of `all` axes. TensorFlow
    must not decide that from earlier calls: the graphs round differently, so a resumed run would
    give another result.
    """
    if BACKEND == "jax":
        return translate_memory_errors()(cast(Function, jax.jit(function)))
    graphs: dict[Any, Any] = {}

    # tf.function takes a millisecond to match nested arguments with a graph, which is as long as
    # a head's whole training step. So the match is made here, on flat tensors.
    def call(*arguments: Any) -> Any:
        leaves: list[Any]
        leaves, structure = optree.tree_flatten(cast(Any, arguments))
        tensors = [leaf if tf.is_tensor(leaf) else tf.constant(leaf) for leaf in leaves]
        shapes = [(None,) * x.ndim if dynamic_axes == "all" else tuple(x.shape) for x in tensors]
        if dynamic_axes == "batch":
            shapes[-1] = None, *shapes[-1][1:]
        specs = tuple(zip(shapes, (tensor.dtype for tensor in tensors), strict=True))
        key = structure, specs
        if key not in graphs:
            traced = tf.function(
                lambda *flat: function(*structure.unflatten(flat)),
                jit_compile=elementwise or uses_xla(),
                autograph=False,
            )
            graphs[key] = traced.get_concrete_function(*(tf.TensorSpec(*one) for one in specs))
        return call_concrete_function(graphs[key], tensors)

    return translate_memory_errors()(call)


def compute_value_and_grad(function: Function, weights: Any) -> tuple[Any, Any]:
    """For `function(weights) -> (loss, auxiliary)`: that pair, and the loss's gradient."""
    if BACKEND == "jax":
        return jax.value_and_grad(function, has_aux=True)(weights)  # type: ignore[no-any-return]
    with tf.GradientTape(watch_accessed_variables=False) as tape:
        tape.watch(weights)
        loss, auxiliary = function(weights)
    gradients = tape.gradient(loss, weights, unconnected_gradients="zero")
    # The gradient of an embedding is sparse.
    return (loss, auxiliary), tf.nest.map_structure(tf.convert_to_tensor, gradients)
