"""The seeded, stratified split. Copies and groups stay in one split."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace

from scipy.cluster.hierarchy import DisjointSet

from pathtune.core.errors import PathtuneError
from pathtune.datasets.duplicates.search import Duplicates, Pair, compute_group_size_limits
from pathtune.datasets.entries import OK, SPLITS, TEST, TRAIN, VALIDATION, Entry

DUPLICATE = "duplicate"
TRAINED_EARLIER = "test image that the earlier model has seen"


def split_entries(
    entries: Sequence[Entry],
    duplicates: Duplicates,
    fractions: dict[str, float],
    seed: int,
    earlier_is_test: Mapping[int, bool] | None = None,
    trained_indices: Collection[int] = (),
) -> list[Entry]:
    """Give each entry a split, or a status that explains its exclusion. A stated split is kept.

    `fractions` has the share of the validation and test splits, for where the source has none.
    Entries in `earlier_is_test` stay in or out of the test split. Those in `trained_indices`
    trained the model that the run starts from, and never enter it.
    """
    result = list(entries)
    size_limits = compute_group_size_limits(entries)
    copy_sets = DisjointSet(range(len(entries)))
    copy_pairs = [
        pair
        for pair in duplicates.confirmed
        if _merge_within_limit(copy_sets, pair, size_limits[entries[pair[0]].label])
    ]
    for index, status in _find_exclusions(entries, duplicates, copy_pairs).items():
        result[index] = replace(entries[index], split="", status=status)
    units = []
    for members in _create_units(result, duplicates, copy_pairs, size_limits):
        split = max(result[index].split for index in members) or TRAIN
        if split == TRAIN:
            units.append(members)
        elif split == TEST and any(index in trained_indices for index in members):
            for index in members:
                result[index] = replace(result[index], split="", status=TRAINED_EARLIER)
        else:
            for index in members:
                result[index] = replace(result[index], split=split)
    # Ordered by name and not by position or content, so that new images move few others.
    units.sort(
        key=lambda unit: _compute_shuffle_key(
            seed, min(entries[index].group or entries[index].path for index in unit)
        )
    )
    stated_splits = {entry.split for entry in result}
    missing_fractions = {
        split: fractions[split]
        for split in (TEST, VALIDATION)
        if fractions[split] and split not in stated_splits
    }
    is_test: list[bool | None] = [None] * len(units)
    if TEST in missing_fractions:
        for number, unit in enumerate(units):
            if any(index in trained_indices for index in unit):
                is_test[number] = False
            else:
                is_test[number] = _keep_assignment(result, unit, earlier_is_test or {})
        units = [[index for index in unit if result[index].status == OK] for unit in units]
    counts = [Counter(entries[index].label for index in unit) for unit in units]
    for unit, split in zip(units, _assign_splits(counts, missing_fractions, is_test), strict=True):
        for index in unit:
            result[index] = replace(result[index], split=split)
    return result


def _keep_assignment(
    entries: list[Entry], unit: Sequence[int], earlier_is_test: Mapping[int, bool]
) -> bool | None:
    """Whether `unit` was in the test split; None if it is to be drawn.

    Where a new copy joins a test image with another image, that one is excluded in `entries`.
    """
    known = [index for index in unit if index in earlier_is_test]
    tested = [index for index in known if earlier_is_test[index]]
    if len(tested) in (0, len(known)):
        return bool(tested) if known else None
    others = [index for index in known if not earlier_is_test[index]]
    # The groups have changed since the earlier split, which therefore leaked.
    if ({entries[i].group for i in tested} & {entries[i].group for i in others}) - {""}:
        return None
    status = f"{DUPLICATE} of a {TEST} image: {entries[tested[0]].path}"
    for index in others:
        entries[index] = replace(entries[index], split="", status=status)
    return True


def _create_disjoint_set(count: int, pairs: Iterable[Pair]) -> DisjointSet:
    sets = DisjointSet(range(count))
    for first, second in pairs:
        sets.merge(first, second)
    return sets


def _merge_within_limit(sets: DisjointSet, pair: Pair, size_limit: int) -> bool:
    """Return whether `pair` was merged. The limit keeps chains from absorbing a class."""
    return sum(map(sets.subset_size, pair)) <= size_limit and bool(sets.merge(*pair))


def _find_exclusions(
    entries: Sequence[Entry], duplicates: Duplicates, copy_pairs: Sequence[Pair]
) -> dict[int, str]:
    """Return the status of each copy to exclude. A stated test image is never excluded."""

    def get_rank(index: int) -> int:
        return SPLITS.index(entries[index].split or TRAIN)

    sets = _create_disjoint_set(len(entries), duplicates.identical)
    identical_sets = [sorted(members) for members in sets.subsets() if len(members) > 1]
    for pair in copy_pairs:
        sets.merge(*pair)
    copy_sets = [sorted(members) for members in sets.subsets() if len(members) > 1]
    statuses = {}
    # Pairs that the size limit kept apart still must not span two splits.
    for members in (*duplicates.confirmed, *copy_sets):
        highest = max(members, key=get_rank)
        for index in members:
            if get_rank(index) < get_rank(highest):
                original = entries[highest]
                statuses[index] = f"{DUPLICATE} of a {original.split} image: {original.path}"
    # Only equal pixels prove a label wrong: a class can depend on a difference of any size.
    for members in identical_sets:
        examples = {entries[index].label: index for index in members}
        for index in members:
            other = next(
                (i for label, i in examples.items() if label != entries[index].label), None
            )
            if other is not None and entries[index].split != TEST:
                statuses[index] = f"{DUPLICATE} with another label: {entries[other].path}"
    return statuses


def _create_units(
    entries: Sequence[Entry],
    duplicates: Duplicates,
    copy_pairs: Sequence[Pair],
    size_limits: dict[str, int],
) -> list[list[int]]:
    """Return the sets of usable entries that get the same split."""
    first_by_group: dict[str, int] = {}
    group_pairs = [
        (first_by_group.setdefault(entry.group, index), index)
        for index, entry in enumerate(entries)
        if entry.group
    ]
    sets = _create_disjoint_set(len(entries), duplicates.identical + group_pairs)
    split_by_root = {}
    for members in sets.subsets():
        stated_splits = {entries[index].split for index in members} - {""}
        if len(stated_splits) > 1:
            group = next(entries[index].group for index in sorted(members) if entries[index].group)
            raise PathtuneError(
                f"The group {group!r} has images in {' and '.join(sorted(stated_splits))}, which "
                "would leak. Put each group in one split, or remove the split column."
            )
        split_by_root[sets[min(members)]] = min(stated_splits, default=TRAIN)
    for pair in copy_pairs:
        if split_by_root[sets[pair[0]]] == split_by_root[sets[pair[1]]]:
            sets.merge(*pair)
    for pair in duplicates.probable:
        if split_by_root[sets[pair[0]]] == split_by_root[sets[pair[1]]]:
            _merge_within_limit(sets, pair, size_limits[entries[pair[0]].label])
    units = ([i for i in sorted(members) if entries[i].status == OK] for members in sets.subsets())
    return [unit for unit in units if unit]


def _compute_shuffle_key(seed: int, name: str) -> bytes:
    return hashlib.sha256(f"{seed}/{name}".encode(errors="surrogateescape")).digest()


def _assign_splits(
    units: Sequence[Counter[str]], fractions: dict[str, float], is_test: Sequence[bool | None]
) -> list[str]:
    """A split for each unit, given its count of each class and any fixed side of the test split."""
    totals: Counter[str] = Counter()
    units_by_label = defaultdict(list)
    for index, unit in enumerate(units):
        totals.update(unit)
        for label in unit:
            units_by_label[label].append(index)
    training = Counter(totals)
    splits = [TRAIN] * len(units)

    def move_unit(index: int, split: str, missing: Counter[str]) -> bool:
        unit = units[index]
        if split == TEST and is_test[index] is False:
            return False
        if splits[index] != TRAIN or any(training[label] <= n for label, n in unit.items()):
            return False
        splits[index] = split
        training.subtract(unit)
        missing.subtract(unit)
        return True

    for split, fraction in fractions.items():
        quota = {label: max(1, round(total * fraction)) for label, total in totals.items()}
        missing = Counter(quota)
        for index, unit in enumerate(units):
            if split == TEST and is_test[index]:
                splits[index] = TEST
                training.subtract(unit)
                missing.subtract(unit)
        for index, unit in enumerate(units):
            # Taken if that brings the classes closer to their quotas, in squared error.
            if sum(n * (2 * missing[label] - n) / quota[label] for label, n in unit.items()) > 0:
                move_unit(index, split, missing)
        for label in sorted(quota):
            if missing[label] == quota[label]:
                by_size = sorted(units_by_label[label], key=lambda index: units[index].total())
                any(move_unit(index, split, missing) for index in by_size)
    return splits
