"""The device message, with a simulated NVIDIA driver and PCI bus."""

import os
from importlib.metadata import Distribution

import pytest

from pathtune.networks import backend
from pathtune.pipeline import device
from tests.support.executables import write_executable

TWO_GPUS = "echo 'NVIDIA RTX A4000, 535.54'; echo 'NVIDIA T400, 535.54'"


@pytest.fixture(autouse=True)
def machine_without_gpu(tmp_path, monkeypatch):
    monkeypatch.setattr(device, "PCI_DEVICES", tmp_path / "pci")
    monkeypatch.setattr(device.platform, "system", lambda: "Linux")
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES")
    monkeypatch.delenv("JAX_PLATFORMS", raising=False)
    write_executable(tmp_path / "nvidia-smi", "echo 'NVIDIA-SMI has failed'; exit 9")


def add_pci_device(tmp_path, class_id, vendor_id):
    directory = tmp_path / "pci" / f"{class_id}:{vendor_id}"
    directory.mkdir(parents=True)
    (directory / "class").write_text(f"{class_id}\n")
    (directory / "vendor").write_text(f"{vendor_id}\n")


def test_without_a_gpu_only_the_cpu_is_named(tmp_path, monkeypatch):
    add_pci_device(tmp_path, "0x020000", "0x8086")  # a network card
    monkeypatch.setattr(os, "process_cpu_count", lambda: 6)
    assert device.describe_device() == "Device: CPU, 6 cores."


def test_a_used_gpu_is_named(monkeypatch):
    monkeypatch.setattr(backend, "has_gpu", lambda: True)
    monkeypatch.setattr(backend, "_get_tensorflow_gpu_details", lambda: {"device_name": "Tesla T4"})
    assert device.describe_device() == "Device: GPU, Tesla T4."


@pytest.mark.parametrize(
    ("vendor_ids", "expected"),
    [
        (["0x1002"], "The AMD GPU is unused: only NVIDIA GPUs"),
        (["0x8086", "0x10de"], "The NVIDIA GPU is unused: `nvidia-smi` is missing or fails"),
    ],
)
def test_a_gpu_without_an_nvidia_driver_is_explained(tmp_path, vendor_ids, expected):
    for vendor_id in vendor_ids:
        add_pci_device(tmp_path, "0x030000", vendor_id)
    assert expected in device.describe_device()


@pytest.mark.parametrize(
    ("keras_backend", "env", "cuda_installed", "expected"),
    [
        ("tensorflow", {}, False, "Install pathtune with its `gpu` extra"),
        ("tensorflow", {"CUDA_VISIBLE_DEVICES": "0"}, False, "`gpu` extra"),
        ("tensorflow", {"CUDA_VISIBLE_DEVICES": ""}, True, "CUDA_VISIBLE_DEVICES='' hides it"),
        ("tensorflow", {"CUDA_VISIBLE_DEVICES": "-1"}, False, "CUDA_VISIBLE_DEVICES='-1' hides it"),
        ("tensorflow", {}, True, "CUDA failed to initialize with driver 535.54."),
        ("tensorflow", {"CUDA_VISIBLE_DEVICES": "7"}, True, "535.54 and CUDA_VISIBLE_DEVICES='7'"),
        ("jax", {}, False, "JAX's CUDA plugin is not installed"),
        ("jax", {"JAX_PLATFORMS": "cpu"}, False, "JAX_PLATFORMS='cpu' selects the CPU"),
    ],
)
def test_an_unused_nvidia_gpu_is_explained(
    tmp_path, monkeypatch, keras_backend, env, cuda_installed, expected
):
    write_executable(tmp_path / "nvidia-smi", TWO_GPUS)
    for key, value in env.items():
        monkeypatch.setenv(key, value)
    discover = Distribution.discover

    def discover_cuda_as_configured(**query):
        if query.get("name", "").startswith("nvidia-"):
            return [object()] if cuda_installed else []
        return discover(**query)

    monkeypatch.setattr(Distribution, "discover", discover_cuda_as_configured)
    message = device.explain_unused_gpu(keras_backend)
    assert message.startswith("The GPU (NVIDIA RTX A4000) is unused: ")
    assert expected in message
