"""Lets the stages of one DVC command share one import of TensorFlow, which takes seconds.

The first stage that imports it leaves a forked server behind, before any operation has started a
thread. A later stage sends its standard streams there, and runs in a new fork. Each fork stays in
DVC's process group, so terminal signals reach it.
"""

import importlib
import os
import re
import signal
import socket
import struct
import sys
import threading
import traceback
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

import psutil

from pathtune.core.errors import PathtuneError
from pathtune.pipeline.digests import hash_json

POLL_SECONDS = 0.5
# Later stages import these. None of them starts a thread.
PRELOADED_MODULES = ("keras_tuner", "sklearn.gaussian_process", "sklearn.linear_model")
_STREAMS = [0, 1, 2]
_STAGE_SCRIPT = re.compile(rb'"""[^"]*"""\s+from \S+ import run_stage\s+run_stage\("\w+"\)\s*')


def get_server_address(invocation_id: str) -> str | None:
    """Equal for processes that are configured alike. None if this one cannot use a server."""
    script = getattr(sys.modules["__main__"], "__file__", None)
    if sys.platform != "linux" or not invocation_id or not script or "KERAS_BACKEND" in os.environ:
        return None
    # What a user adds to a stage's script would not apply in a fork.
    if not _STAGE_SCRIPT.fullmatch(Path(script).read_bytes()):
        return None
    environment = sorted(item for item in os.environ.items() if item[0] not in ("DVC_STAGE", "_"))
    interpreter = sys.executable, sys.orig_argv[:-1], os.getcwd(), os.nice(0)
    key = [invocation_id, environment, interpreter, sorted(os.sched_getaffinity(0))]
    return f"\0pathtune-{hash_json(key)}"


def run_in_server(address: str, stage: str) -> int | None:
    """Run `stage` and return its exit code, or None if there is no server."""
    with socket.socket(socket.AF_UNIX) as connection:
        try:
            connection.connect(address)
            if not _is_same_user(connection):
                return None
            socket.send_fds(connection, [stage.encode()], _STREAMS)
        except OSError:
            return None
        # The fork receives Ctrl-C itself.
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        with suppress(ConnectionError):
            if exit_code := connection.recv(1):
                return exit_code[0]
    raise PathtuneError(
        f"{stage} was killed. If memory ran out, lower training.batch_size or data.image_size."
    )


def start_server(address: str, dvc_process_id: int, run: Callable[[str], None]) -> None:
    """Fork a server that calls `run` for each stage, until the DVC process exits."""
    # CUDA does not survive a fork.
    if "libcuda.so" in Path("/proc/self/maps").read_text(errors="replace"):
        return
    with suppress(OSError, psutil.Error), socket.socket(socket.AF_UNIX) as listener:
        listener.bind(address)
        listener.listen()
        dvc_process = psutil.Process(dvc_process_id)
        if os.fork() == 0:
            try:
                _serve(listener, dvc_process, run)
            finally:
                os._exit(0)


def _serve(
    listener: socket.socket, dvc_process: psutil.Process, run: Callable[[str], None]
) -> None:
    # A reader of DVC's output must see its end when DVC exits.
    _replace_streams([os.open(os.devnull, os.O_RDWR) for _ in _STREAMS])
    for module in PRELOADED_MODULES:
        importlib.import_module(module)
    listener.settimeout(POLL_SECONDS)
    while dvc_process.is_running() and dvc_process.status() != psutil.STATUS_ZOMBIE:
        with suppress(TimeoutError), listener.accept()[0] as connection:
            if not _is_same_user(connection):
                continue
            if (process_id := os.fork()) == 0:
                listener.close()
                _run_request(connection, run)
            connection.close()
            os.waitpid(process_id, 0)


def _run_request(connection: socket.socket, run: Callable[[str], None]) -> NoReturn:
    def exit_with_client() -> None:
        with suppress(OSError):
            connection.recv(1)
        os._exit(1)

    exit_code = 1
    try:
        stage, descriptors, _, _ = socket.recv_fds(connection, 64, len(_STREAMS))
        _replace_streams(descriptors)
        threading.Thread(target=exit_with_client, daemon=True).start()
        run(stage.decode())
        exit_code = 0
    except SystemExit as error:
        exit_code = error.code if isinstance(error.code, int) else 1
    except BaseException:
        traceback.print_exc()
    finally:
        with suppress(OSError):
            sys.stdout.flush()
            sys.stderr.flush()
            connection.send(bytes([exit_code]))
        os._exit(exit_code)


def _replace_streams(descriptors: Sequence[int]) -> None:
    for stream, descriptor in zip(_STREAMS, descriptors, strict=True):
        os.dup2(descriptor, stream)
        os.close(descriptor)


def _is_same_user(connection: socket.socket) -> bool:
    """An abstract socket has no file permissions."""
    credentials = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
    return bool(struct.unpack("iII", credentials)[1] == os.getuid())
