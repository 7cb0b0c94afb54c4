"""Finds copies of an image: identical, re-encoded, resized, mirrored, rotated or cropped."""

import hashlib
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import product

import numpy as np
from scipy.cluster.hierarchy import DisjointSet
from threadpoolctl import threadpool_limits

from pathtune.datasets.duplicates.alignment import find_rotation
from pathtune.datasets.duplicates.candidates import Candidate, ThumbnailIndex
from pathtune.datasets.duplicates.comparison import Match, is_uncropped
from pathtune.datasets.duplicates.verification import PairVerifier
from pathtune.datasets.entries import TRAIN, Entry

type Pair = tuple[int, int]

ROBOFLOW_NAME = re.compile(r"([^/]+)\.rf\.[0-9a-z]{6,}(?:\.\w+)?$", re.IGNORECASE)
# A set of copies may hold a third of its class, within these limits. A larger set is a chain of
# look-alikes or a generic file name.
MIN_GROUP_SIZE_LIMIT, MAX_GROUP_SIZE_LIMIT = 16, 64
# A ranked list of candidates is abandoned after this many rejections in excess of its matches.
MIN_REJECTION_LIMIT, REJECTION_LIMIT_FRACTION = 20, 0.003
# If pixels confirm this fraction of the names that span stated splits, all of them are trusted.
MIN_CONFIRMED_NAME_FRACTION = 0.75
MAX_VERIFIED_VARIANT_COUNT = 4


@dataclass(frozen=True)
class Duplicates:
    """Pairs of entry indices, by strength of evidence."""

    identical: list[Pair] = field(default_factory=list)
    """Equal decoded pixels."""
    confirmed: list[Pair] = field(default_factory=list)
    """The same picture, verified on the files. One of the two may be excluded."""
    probable: list[Pair] = field(default_factory=list)
    """Kept in one split where that is possible, and never excluded."""


def find_duplicates(
    images: np.ndarray,
    entries: Sequence[Entry],
    read_image: Callable[[int, int], np.ndarray],
    similar: bool,
) -> Duplicates:
    """Find copies among `images`. With `similar=False`, only equal pixels count.

    `read_image(index, size)` decodes the file of `entries[index]` at another size.
    """
    images = np.asarray(images)
    first_by_digest: dict[bytes, int] = {}
    first_indices = [
        first_by_digest.setdefault(hashlib.sha1(pixels.tobytes()).digest(), index)
        for index, pixels in enumerate(images)
    ]
    identical = [(first, index) for index, first in enumerate(first_indices) if first != index]
    if not similar or len(first_by_digest) < 2:
        return Duplicates(identical)
    # The matrix products are small, so more BLAS threads only add CPU time.
    with threadpool_limits(1, user_api="blas"):
        search = _CopySearch(images, entries, read_image, first_indices)
        search.match_names()
        search.match_pixels()
    return Duplicates(identical, search.confirmed, search.probable)


def compute_group_size_limits(entries: Sequence[Entry]) -> dict[str, int]:
    """Return, by label, the size up to which non-identical copies are joined in one group."""
    return {
        label: min(max(count // 3, MIN_GROUP_SIZE_LIMIT), MAX_GROUP_SIZE_LIMIT)
        for label, count in Counter(entry.label for entry in entries).items()
    }


def _group_by_source_name(entries: Sequence[Entry]) -> Iterator[list[int]]:
    """Yield the indices that share a label and the NAME of a Roboflow `NAME.rf.HASH` file."""
    groups = defaultdict(list)
    for index, entry in enumerate(entries):
        if ".rf." in entry.path and (match := ROBOFLOW_NAME.search(entry.path)):
            groups[entry.label, match[1]].append(index)
    limits = compute_group_size_limits(entries)
    return (group for (label, _), group in groups.items() if 1 < len(group) <= limits[label])


class _CopySearch:
    """Accumulates pairs. `first_indices` maps each image to the first one with equal pixels."""

    def __init__(
        self,
        images: np.ndarray,
        entries: Sequence[Entry],
        read_image: Callable[[int, int], np.ndarray],
        first_indices: Sequence[int],
    ) -> None:
        self.confirmed: list[Pair] = []
        self.probable: list[Pair] = []
        self._entries = entries
        self._rows = sorted(set(first_indices))
        self._positions = np.searchsorted(self._rows, first_indices).tolist()
        self._index = ThumbnailIndex(images, self._rows)
        self._verifier = PairVerifier(images, entries, read_image)
        # The limit bounds the time on look-alikes, where nearly every candidate is rejected.
        self._rejection_limit = MIN_REJECTION_LIMIT + REJECTION_LIMIT_FRACTION * len(self._rows)
        self._verified: set[tuple[int, int, bool]] = set()
        self._copies = DisjointSet()
        self._variants = DisjointSet()

    def match_names(self) -> None:
        """Join Roboflow variants. Across stated splits a name can be a coincidence."""
        groups_across_splits = []
        for group in _group_by_source_name(self._entries):
            by_split = defaultdict(list)
            for index in group:
                by_split[self._entries[index].split or TRAIN].append(index)
            parts = list(by_split.values())
            for part in parts:
                for index in part[1:]:
                    self._add_pair(part[0], index, Match.PROBABLE)
            groups_across_splits += [(a, b) for a, b in product(parts, parts) if a[0] < b[0]]
        confirmed_groups: list[tuple[list[int], list[int]]] = []
        for count, (first, second) in enumerate(groups_across_splits):
            if count - 2 * len(confirmed_groups) > self._rejection_limit:
                break
            pairs = product(first[:MAX_VERIFIED_VARIANT_COUNT], second[:MAX_VERIFIED_VARIANT_COUNT])
            if any(self._verify_named_pair(*pair) for pair in pairs):
                confirmed_groups.append((first, second))
        if len(confirmed_groups) >= MIN_CONFIRMED_NAME_FRACTION * len(groups_across_splits):
            confirmed_groups = groups_across_splits
        for first, second in confirmed_groups:
            for index in first[1:] + second:
                self._add_pair(first[0], index, Match.CONFIRMED)

    def match_pixels(self) -> None:
        labels = [self._entries[row].label for row in self._rows]
        self._verify_candidates(self._index.find_copy_candidates())
        self._verify_candidates(self._index.find_crop_candidates(labels))

    def _verify_candidates(self, candidates: Iterable[Candidate]) -> None:
        excess_rejection_count = 0
        for candidate in candidates:
            source, target = self._rows[candidate.source], self._rows[candidate.target]
            key = min(source, target), max(source, target), is_uncropped(candidate.transform)
            if self._is_joined(source, target) or key in self._verified:
                continue
            candidate = Candidate(source, target, candidate.transform)
            first, second = self._entries[source], self._entries[target]
            if first.label != second.label and not np.array_equal(candidate.transform, np.eye(3)):
                continue  # Orientation can define the class, as in b and d.
            self._verified.add(key)
            match = self._verify_pair(candidate)
            if match != Match.NONE:
                self._add_pair(source, target, match)
            excess_rejection_count += 1 if match == Match.NONE else -1
            if excess_rejection_count > self._rejection_limit:
                break

    def _verify_pair(self, candidate: Candidate, is_named: bool = False) -> Match:
        def get_reference() -> Candidate:
            position = self._positions[candidate.target]
            reference = self._index.get_reference(position)
            transform = self._index.estimate_transform(reference, position)
            return Candidate(self._rows[reference], candidate.target, transform)

        return self._verifier.verify_pair(candidate, get_reference, is_named)

    def _verify_named_pair(self, first: int, second: int) -> bool:
        if self._positions[first] == self._positions[second]:
            return True
        for source, target in ((first, second), (second, first)):
            positions = self._positions[source], self._positions[target]
            previews = map(self._verifier.create_preview, (source, target))
            for transform in (self._index.estimate_transform(*positions), find_rotation(*previews)):
                if self._verify_pair(Candidate(source, target, transform), True) == Match.CONFIRMED:
                    return True
        return False

    def _add_pair(self, first: int, second: int, match: Match) -> None:
        is_confirmed = match == Match.CONFIRMED
        (self.confirmed if is_confirmed else self.probable).append((first, second))
        for sets in (self._variants, self._copies) if is_confirmed else (self._variants,):
            sets.add(first)
            sets.add(second)
            sets.merge(first, second)

    def _is_joined(self, first: int, second: int) -> bool:
        """Whether earlier pairs already decide the splits of these two images."""
        is_same_split = self._entries[first].split == self._entries[second].split
        sets = self._variants if is_same_split else self._copies
        return first in sets and second in sets and bool(sets.connected(first, second))
