"""The backbone, layer and head searches, and the time budget that they share."""

import pathtune.networks  # noqa: F401 (configures TensorFlow before a module here imports it)
