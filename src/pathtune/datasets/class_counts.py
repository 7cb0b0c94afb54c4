"""The table of image counts by class and split that `init` and `prepare` print."""

import posixpath
from collections import Counter, defaultdict
from collections.abc import Sequence

from pathtune.datasets.directory_names import format_names
from pathtune.datasets.entries import NOT_AN_IMAGE, OK, SPLITS, Entry

MAX_CLASS_ROWS = 20
MAX_LABEL_WIDTH = 40
NOT_STATED = "split not stated"


def format_class_counts(entries: Sequence[Entry]) -> str:
    """Return a summary line and a table. Classes beyond `MAX_CLASS_ROWS` share the last row."""
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    totals: Counter[str] = Counter()
    for entry in entries:
        if entry.status == OK:
            counts[entry.label][entry.split or NOT_STATED] += 1
            totals[entry.split or NOT_STATED] += 1
    if not counts:
        return "No labelled images."
    splits = [split for split in (*SPLITS, NOT_STATED) if totals[split]]
    labels = sorted(counts)
    rows = [(_format_label(label), counts[label]) for label in labels[:MAX_CLASS_ROWS]]
    if len(labels) > MAX_CLASS_ROWS:
        omitted = [counts[label] for label in labels[MAX_CLASS_ROWS - 1 :]]
        rows[-1] = f"({len(omitted):,} more classes)", sum(omitted, Counter())
    table = [["class", *splits]]
    table += [[label, *(f"{row[split]:,}" for split in splits)] for label, row in rows]
    label_width, *widths = (max(map(len, column)) for column in zip(*table, strict=True))
    sizes = ", ".join(f"{totals[split]:,} {split}" for split in splits)
    lines = [f"{len(labels):,} class{'es' * (len(labels) > 1)}; images: {sizes}."]
    for label, *cells in table:
        aligned = map(str.rjust, cells, widths, strict=True)
        lines.append("  ".join(["", label.ljust(label_width), *aligned]))
    return "\n".join(lines)


def format_excluded_images(entries: Sequence[Entry]) -> list[str]:
    """Return a line for each reason why images are excluded, with their directories."""
    directories = defaultdict(list)
    for entry in entries:
        if entry.status not in (OK, NOT_AN_IMAGE):
            directories[entry.status.partition(":")[0]].append(posixpath.dirname(entry.path) or ".")
    return [
        f"Excluded {len(names):,} image{'s' * (len(names) > 1)} ({reason}) in: "
        f"{format_names(map(_format_label, set(names)))}"
        for reason, names in sorted(directories.items())
    ]


def _format_label(label: str) -> str:
    # A directory name can contain control characters and undecodable bytes.
    text = "".join(character if character.isprintable() else "?" for character in label)
    if len(text) <= MAX_LABEL_WIDTH:
        return text
    half_width = (MAX_LABEL_WIDTH - 3) // 2
    return f"{text[:half_width]}...{text[-half_width:]}"
