"""The linear probe, and the one training loop that every method shares."""

import pathtune.networks  # noqa: F401 (configures TensorFlow before a module here imports it)
