"""Describes the device that computes, and why a GPU of this machine is unused."""

import os
import platform
import re
import subprocess
from importlib.metadata import Distribution, entry_points, requires
from pathlib import Path

from pathtune.core.callbacks import DEVICE_PREFIX

NVIDIA_SMI_TIMEOUT_SECONDS = 10
PCI_DEVICES = Path("/sys/bus/pci/devices")
PCI_DISPLAY_CLASS = "0x03"
PCI_VENDORS = {"0x10de": "NVIDIA", "0x1002": "AMD", "0x8086": "Intel"}


def describe_device() -> str:
    """One line for the terminal. Imports Keras."""
    from pathtune.networks.backend import BACKEND, get_gpu_name

    if gpu_name := get_gpu_name():
        return f"{DEVICE_PREFIX}GPU, {gpu_name}."
    core_count = os.process_cpu_count()
    description = f"{DEVICE_PREFIX}CPU, {core_count} core{'' if core_count == 1 else 's'}."
    return f"{description} {explain_unused_gpu(BACKEND)}".rstrip()


def explain_unused_gpu(backend: str) -> str:
    """Why the Keras `backend`, which found no GPU, does not use this machine's. Empty if none."""
    if gpus := _query_nvidia_gpus():
        name, _, driver_version = gpus[0].rpartition(", ")
        return f"The GPU ({name}) is unused: {_diagnose_cuda(backend, driver_version)}"
    vendors = _list_gpu_vendors()
    if "NVIDIA" in vendors:
        return (
            "The NVIDIA GPU is unused: `nvidia-smi` is missing or fails. Install the NVIDIA "
            "driver, or in a container enable GPU access."
        )
    return f"The {vendors[0]} GPU is unused: only NVIDIA GPUs are supported." if vendors else ""


def _diagnose_cuda(backend: str, driver_version: str) -> str:
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    if visible is not None and not re.match(r"\s*(\d|GPU-|MIG-)", visible):
        return f"CUDA_VISIBLE_DEVICES={visible!r} hides it."
    if backend == "jax":
        platforms = os.environ.get("JAX_PLATFORMS", "")
        if platforms.startswith("cpu"):
            return f"JAX_PLATFORMS={platforms!r} selects the CPU."
        if not any("cuda" in plugin.name for plugin in entry_points(group="jax_plugins")):
            return "JAX's CUDA plugin is not installed. Install pathtune with its `jax-gpu` extra."
        check = "import jax; jax.devices('gpu')"
    else:
        if _list_missing_cuda_packages():
            return (
                "TensorFlow's CUDA libraries are not installed. "
                "Install pathtune with its `gpu` extra."
            )
        check = "import tensorflow as tf; tf.config.list_physical_devices()"
    selection = "" if visible is None else f" and CUDA_VISIBLE_DEVICES={visible!r}"
    return (
        f"CUDA failed to initialize with driver {driver_version}{selection}. "
        f'For the error, run: python -c "{check}"'
    )


def _list_missing_cuda_packages() -> list[str]:
    extra = (line for line in requires("tensorflow") or () if "and-cuda" in line)
    names = (re.split(r"[^\w.-]", line)[0] for line in extra)
    return [name for name in names if not any(Distribution.discover(name=name))]


def _query_nvidia_gpus() -> list[str]:
    """`NAME, DRIVER_VERSION` for each GPU that the driver lists."""
    command = ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"]
    try:
        return subprocess.check_output(
            command, stderr=subprocess.DEVNULL, text=True, timeout=NVIDIA_SMI_TIMEOUT_SECONDS
        ).splitlines()
    except OSError, subprocess.SubprocessError:
        return []


def _list_gpu_vendors() -> list[str]:
    """Needs no driver."""
    if (platform.system(), platform.machine()) == ("Darwin", "arm64"):
        return ["Apple"]
    vendor_ids = {
        path.with_name("vendor").read_text().strip()
        for path in PCI_DEVICES.glob("*/class")
        if path.read_text().startswith(PCI_DISPLAY_CLASS)
    }
    return [name for vendor_id, name in PCI_VENDORS.items() if vendor_id in vendor_ids]
