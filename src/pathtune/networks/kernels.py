"""Runs one layer on weights that are passed in, so that geopaths can share compiled code.

The common layers are written in the forms that TensorFlow's CPU backend fuses. Every other
layer runs its own `call`.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import keras
from keras import layers, ops

from pathtune.networks._compat import list_sublayers
from pathtune.networks.backend import compile_function, uses_avx2_kernels
from pathtune.networks.fusion import has_fused_form
from pathtune.networks.weights import Tensor

# The value of each Keras variable, by the variable's id.
Values = dict[int, Tensor]


def run_layer(
    layer: Any,
    args: list[Any],
    kwargs: dict[str, Any],
    values: Values,
    dtype: str,
    differentiated: bool,
) -> Tensor:
    """The layer's output in inference mode. `differentiated` says that a gradient will follow."""
    if is_plain_convolution(layer):
        return run_convolution(layer, None, args[0], values, dtype)
    if type(layer) is layers.Dense and has_fused_form(layer) and None not in args[0].shape[1:]:
        y = _project(layer, ops.reshape(args[0], (-1, layer.kernel.shape[0])), values, dtype)
        # TensorFlow fuses GELU into the product only where no gradient needs its input.
        y = (
            _gelu(y)
            if differentiated and layer.activation is keras.activations.gelu
            else layer.activation(y)
        )
        return ops.reshape(y, (-1, *args[0].shape[1:-1], layer.units))
    if type(layer) is layers.LayerNormalization and has_fused_form(layer):
        gamma, beta = values[id(layer.gamma)], values[id(layer.beta)]
        return _layer_norm(ops.cast(args[0], dtype), gamma, beta, layer.epsilon)
    is_attention = type(layer) is layers.MultiHeadAttention
    if is_attention and has_fused_form(layer) and _is_self_attention(args, kwargs):
        return _run_self_attention(layer, (args or [kwargs["query"]])[0], values, dtype)
    if not isinstance(layer, keras.Layer):
        return layer(*args, **kwargs)
    with _override_layer(layer, values, dtype):
        return layer(*args, **kwargs)


def train_batch_norm(
    layer: Any, x: Tensor, values: Values, dtype: str, is_training: Tensor | None
) -> tuple[Tensor, Values]:
    """BatchNorm on the batch's own statistics, and its new running statistics.

    Where the tensor `is_training` is false, the output is that of the old running statistics.
    """
    with _override_layer(layer, values, dtype) as scope:
        if is_training is None:
            y = layer(x, training=True)
        else:
            frozen = layer(x, training=False)
            y = ops.where(is_training, layer(x, training=True), frozen)
    statistics = (layer.moving_mean, layer.moving_variance)
    return y, {id(variable): scope.get_current_value(variable) for variable in statistics}


def is_plain_convolution(layer: Any) -> bool:
    return type(layer) is layers.Conv2D and has_fused_form(layer)


def can_fold(layer: Any, next_layer: Any) -> bool:
    """Whether `following` is a BatchNorm that `run_convolution` can merge into `layer`."""
    return (
        is_plain_convolution(layer)
        and layer.activation is keras.activations.linear
        and type(next_layer) is layers.BatchNormalization
        and has_fused_form(next_layer)
    )


def run_convolution(layer: Any, norm: Any, x: Tensor, values: Values, dtype: str) -> Tensor:
    """A convolution, with the frozen BatchNorm after it folded into kernel and bias."""
    kernel = values[id(layer.kernel)]
    bias = values[id(layer.bias)] if layer.use_bias else ops.zeros(layer.filters)
    if norm is not None:
        scale = ops.rsqrt(values[id(norm.moving_variance)] + norm.epsilon)
        scale = scale * values[id(norm.gamma)] if norm.scale else scale
        kernel, bias = kernel * scale, (bias - values[id(norm.moving_mean)]) * scale
        bias = bias + values[id(norm.beta)] if norm.center else bias
    y = convolve(layer, ops.cast(x, dtype), ops.cast(kernel, dtype))
    return layer.activation(ops.add(y, ops.cast(bias, dtype)))


def convolve(layer: Any, x: Tensor, kernel: Tensor) -> Tensor:
    """The layer's convolution, without two shapes whose gradient is ten times slower under AVX2.

    They are a transformer's patches, and a map that is smaller than the kernel.
    """
    (_, height, width, depth), (rows, columns, kernel_depth, filters) = x.shape, kernel.shape
    padding = layer.padding
    if kernel_depth == 1 < depth and len(set(layer.strides)) == 1:
        return _convolve_depthwise(layer, x, kernel)
    if uses_avx2_kernels() and height and width and layer.dilation_rate == (1, 1):
        tiled = layer.strides == (rows, columns) != (1, 1) and height % rows == width % columns == 0
        if tiled and depth == kernel_depth:
            grid = height // rows, width // columns
            patches = ops.reshape(x, (-1, rows, grid[1], columns * depth))
            patches = ops.reshape(ops.swapaxes(patches, 1, 2), (-1, rows * columns * depth))
            y = ops.matmul(patches, ops.reshape(kernel, (-1, filters)))
            return ops.reshape(y, (-1, *grid, filters))
        if padding == "same" and layer.strides == (1, 1) and (height < rows or width < columns):
            margins = [((side - 1) // 2, side // 2) for side in (rows, columns)]
            x, padding = ops.pad(x, [(0, 0), *margins, (0, 0)]), "valid"
    return ops.conv(x, kernel, layer.strides, padding, dilation_rate=layer.dilation_rate)


def _convolve_depthwise(layer: Any, x: Tensor, kernel: Tensor) -> Tensor:
    """Keras runs a grouped convolution through XLA, which is slow on a CPU and does not export."""
    kernel = ops.reshape(kernel, (*kernel.shape[:2], layer.groups, -1))
    return ops.depthwise_conv(
        x, kernel, layer.strides, layer.padding, dilation_rate=layer.dilation_rate
    )


@contextmanager
def _override_layer(layer: Any, values: Values, dtype: str) -> Iterator[keras.StatelessScope]:
    """Temporarily run `layer` with `values` as its weights, in `dtype`, and with `convolve`."""
    settings = [
        (sublayer, sublayer.dtype_policy, sublayer.trainable) for sublayer in list_sublayers(layer)
    ]
    for sublayer, _, _ in settings:
        sublayer.dtype_policy = "mixed_bfloat16" if dtype == "bfloat16" else dtype
        sublayer.trainable = True
        if is_plain_convolution(sublayer):
            vars(sublayer)["convolution_op"] = partial(convolve, sublayer)
    try:
        with keras.StatelessScope(
            [(v, values[id(v)]) for v in layer.weights if id(v) in values]
        ) as scope:
            yield scope
    finally:
        for sublayer, policy, trainable in settings:
            sublayer.dtype_policy, sublayer.trainable = policy, trainable
            vars(sublayer).pop("convolution_op", None)


def _project(layer: Any, x: Tensor, values: Values, dtype: str, scale: float = 1.0) -> Tensor:
    """A Dense or EinsumDense layer as one product of two matrices."""
    weights = [values[id(variable)] for variable in layer.weights]
    weights = [ops.cast(value if scale == 1 else value * scale, dtype) for value in weights]
    y = ops.matmul(ops.cast(x, dtype), ops.reshape(weights[0], (x.shape[-1], -1)))
    return ops.add(y, ops.reshape(weights[1], (-1,))) if len(weights) > 1 else y


def _normalize_layer(x: Tensor, gamma: Tensor, beta: Tensor, epsilon: float) -> Tensor:
    x_float32 = ops.cast(x, "float32")
    centered = x_float32 - ops.mean(x_float32, axis=-1, keepdims=True)
    variance = ops.mean(ops.square(centered), axis=-1, keepdims=True)
    return ops.cast(centered * ops.rsqrt(variance + epsilon) * gamma + beta, x.dtype)


_layer_norm = compile_function(_normalize_layer, elementwise=True)


def _compute_erf_gelu(x: Tensor) -> Tensor:
    x_float32 = ops.cast(x, "float32")
    return ops.cast(0.5 * x_float32 * (1 + ops.erf(x_float32 * 0.5**0.5)), x.dtype)


_gelu = compile_function(_compute_erf_gelu, elementwise=True)


def use_portable_operations(model: keras.Model) -> None:
    """Replace the operations that the ONNX converter does not know: GELU's own, and XLA calls."""
    for layer in list_sublayers(model):
        if is_plain_convolution(layer) and layer.kernel.shape[2] == 1 < layer.groups:
            vars(layer)["convolution_op"] = partial(_convolve_depthwise, layer)
        if getattr(layer, "activation", None) is keras.activations.gelu:
            layer.activation = _compute_erf_gelu


def _is_self_attention(args: list[Any], kwargs: dict[str, Any]) -> bool:
    given = [
        value for value in (*args, *kwargs.values()) if value is not None and value is not False
    ]
    is_same = all(value is given[0] for value in given)
    return is_same and len(given[0].shape) == 3 and None not in given[0].shape[1:]


def _run_self_attention(layer: Any, x: Tensor, values: Values, dtype: str) -> Tensor:
    _, tokens, width = x.shape
    rows = ops.reshape(x, (-1, width))

    def project_heads(dense: Any, scale: float = 1.0) -> Tensor:
        projected = _project(dense, rows, values, dtype, scale)
        split = ops.reshape(projected, (-1, tokens, layer.num_heads, dense.kernel.shape[-1]))
        return ops.transpose(split, (0, 2, 1, 3))

    query, key = (
        project_heads(layer.query_dense, layer.key_dim**-0.5),
        project_heads(layer.key_dense),
    )
    attention = ops.softmax(ops.matmul(query, ops.transpose(key, (0, 1, 3, 2))))
    mixed = ops.transpose(ops.matmul(attention, project_heads(layer.value_dense)), (0, 2, 1, 3))
    mixed = ops.reshape(mixed, (-1, layer.num_heads * layer.value_dim))
    y = _project(layer.output_dense, mixed, values, dtype)
    return ops.reshape(y, (-1, tokens, y.shape[-1]))
