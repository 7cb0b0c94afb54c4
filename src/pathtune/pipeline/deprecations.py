"""Keeps libraries' deprecation warnings off the terminal: users cannot act on them."""

import sys
import warnings
from typing import Any

CATEGORIES = (DeprecationWarning, PendingDeprecationWarning, FutureWarning)


def is_deprecation(message: Warning | str, category: type[Warning]) -> bool:
    # Keras and NumPy announce deprecations as UserWarning.
    return issubclass(category, CATEGORIES) or "deprecat" in str(message).lower()


def hide_deprecation_warnings() -> None:
    """For the rest of the process, unless `-W` or PYTHONWARNINGS is set.

    A filter would not do: libraries insert their own filters ahead of it when they are imported.
    """
    if sys.warnoptions:
        return
    # Pillow's warnings about damaged or large files do not name the file. The manifest does.
    warnings.filterwarnings("ignore", module=r"PIL\.")
    show_warning = warnings.showwarning

    def show_other_warning(message: Warning | str, category: type[Warning], *args: Any) -> None:
        if not is_deprecation(message, category):
            show_warning(message, category, *args)

    warnings.showwarning = show_other_warning  # type: ignore[assignment]
