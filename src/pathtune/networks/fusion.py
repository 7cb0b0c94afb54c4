"""The layer configurations that the fused forms in `kernels` implement."""

from typing import Any

from keras import layers

# Options that do not change a layer's output in inference mode.
_IGNORED_OPTIONS = {"name", "trainable", "dtype", "seed", "dropout", "momentum", "synchronized"}
_IGNORED_SUFFIXES = ("_initializer", "_regularizer", "_constraint", "renorm_momentum")
# The implemented values of each option; None stands for all. Any other option must be unset, so
# a layer with an option of a later Keras release runs its own `call`.
_IMPLEMENTED_OPTIONS: dict[type, dict[str, tuple[Any, ...] | None]] = {
    layers.Conv2D: {
        **dict.fromkeys(("filters", "kernel_size", "strides", "padding", "dilation_rate")),
        **dict.fromkeys(("groups", "activation", "use_bias")),
        "data_format": ("channels_last",),
    },
    layers.Dense: dict.fromkeys(("units", "activation", "use_bias")),
    layers.BatchNormalization: {**dict.fromkeys(("epsilon", "center", "scale")), "axis": (-1, 3)},
    layers.LayerNormalization: {
        "epsilon": None,
        "center": (True,),
        "scale": (True,),
        "axis": (-1, [-1], (-1,)),
    },
    layers.MultiHeadAttention: {
        **dict.fromkeys(("num_heads", "key_dim", "value_dim", "use_bias")),
        "attention_axes": (None, (1,), [1]),
    },
}


def has_fused_form(layer: Any) -> bool:
    implemented = _IMPLEMENTED_OPTIONS.get(type(layer))
    if implemented is None or layer.quantization_mode:
        return False
    for option, value in layer.get_config().items():
        if option in _IGNORED_OPTIONS or option.endswith(_IGNORED_SUFFIXES):
            continue
        values = implemented.get(option, (None, False))
        if values is not None and value not in values:
            return False
    return True
