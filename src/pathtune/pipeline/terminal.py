"""Progress bars, messages and errors on the terminal."""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import (
    BarColumn,
    Progress,
    TaskID,
    TaskProgressColumn,
    TextColumn,
    TimeRemainingColumn,
)

from pathtune.core.callbacks import ProgressCallback
from pathtune.core.errors import PathtuneError

# Standard output stays free for results.
_console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


def print_message(text: str, style: str | None = None) -> None:
    """Print `text`. Control characters, which a file's name may hold, are escaped."""
    unsafe = "[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff]"
    _console.print(re.sub(unsafe, lambda match: ascii(match[0])[1:-1], text), style=style)


class TerminalProgress(ProgressCallback):
    """Shows a bar for the task in progress, and leaves it on the screen when it is done."""

    def __init__(self) -> None:
        self._task: str | None = None
        self._bar: tuple[Progress, TaskID] | None = None

    def update_progress(self, task: str, completed: float, total: float) -> None:
        if self._bar is None or task != self._task:
            self.close()
            bar = Progress(
                TextColumn("{task.description:<34}", markup=False),
                BarColumn(bar_width=28),
                TaskProgressColumn(),
                TimeRemainingColumn(elapsed_when_finished=True),
                console=_console,
                refresh_per_second=2,
                speed_estimate_period=300,
            )
            bar.start()
            self._task, self._bar = task, (bar, bar.add_task(task))
        self._bar[0].update(self._bar[1], completed=completed, total=total)
        if completed >= total:
            self.close()

    def log_message(self, text: str) -> None:
        self.close()
        print_message(text)

    def close(self) -> None:
        if self._bar is not None:
            self._bar[0].stop()
            self._bar = None


@contextmanager
def exit_on_error() -> Iterator[None]:
    """Exit with a message and no traceback on an error that the user can fix."""
    try:
        yield
    except BrokenPipeError:
        raise
    except (PathtuneError, OSError) as error:
        print_message(f"Error: {error}", "bold red")
        sys.exit(1)
    except MemoryError:
        print_message(
            "Error: out of memory. Lower training.batch_size or data.image_size.", "bold red"
        )
        sys.exit(1)
    except KeyboardInterrupt:
        print_message("Interrupted.")
        sys.exit(130)
