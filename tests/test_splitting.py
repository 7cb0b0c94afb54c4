import io
from collections import Counter
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pathtune.core.errors import PathtuneError
from pathtune.datasets.duplicates.search import Duplicates
from pathtune.datasets.entries import Entry
from pathtune.datasets.splitting import split_entries

FRACTIONS = {"validation": 0.16, "test": 0.2}
INDEX_PAIRS = st.lists(st.tuples(st.integers(0, 11), st.integers(0, 11)), max_size=6)


def create_entries(counts):
    pairs = [(str(label), index) for label, count in enumerate(counts) for index in range(count)]
    return [Entry(f"{label}/{index}", io.BytesIO, label) for label, index in pairs]


def compute_splits(entries, seed, duplicates=None):
    result = split_entries(entries, duplicates or Duplicates(), FRACTIONS, seed)
    return {entry.path: entry.split for entry in result}


@given(st.lists(st.integers(3, 80), min_size=2, max_size=5), st.integers(0, 99))
def test_the_split_is_stratified_and_ignores_order(counts, seed):
    entries = create_entries(counts)
    splits = compute_splits(entries, seed)
    sizes = Counter((entry.label, splits[entry.path]) for entry in entries)
    for label, count in enumerate(counts):
        assert sizes[str(label), "train"] >= 1
        for split, fraction in FRACTIONS.items():
            assert sizes[str(label), split] == max(1, round(count * fraction))
    assert compute_splits(entries[::-1], seed) == splits


def test_the_seed_decides_the_split():
    assert compute_splits(create_entries([30, 30]), 0) != compute_splits(
        create_entries([30, 30]), 1
    )


@given(st.integers(10, 200), st.integers(1, 5), st.integers(0, 99))
def test_adding_images_moves_few_others(count, added, seed):
    before, after = (compute_splits(create_entries([n, 20]), seed) for n in (count, count + added))
    assert sum(after[path] != split for path, split in before.items()) <= 3 * added


@given(
    st.lists(st.tuples(st.integers(0, 2), st.integers(0, 15)), min_size=2, max_size=80), st.data()
)
def test_groups_and_copies_stay_in_one_split(images, data):
    entries = [
        Entry(str(n), io.BytesIO, str(label), group=f"g{group}")
        for n, (label, group) in enumerate(images)
    ]
    index = st.integers(0, len(entries) - 1)
    copies = data.draw(st.lists(st.tuples(index, index), max_size=4))
    result = split_entries(entries, Duplicates(copies), FRACTIONS, 0)
    for group in {entry.group for entry in entries}:
        assert len({entry.split for entry in result if entry.group == group} - {""}) <= 1
    assert all(len({result[a].split, result[b].split} - {""}) <= 1 for a, b in copies)


def test_a_group_across_a_stated_split_is_refused():
    entries = [Entry(split, io.BytesIO, "a", split, "patient") for split in ("train", "test")]
    with pytest.raises(PathtuneError, match="'patient' has images in test and train"):
        compute_splits(entries, 0)


@given(
    st.lists(st.sampled_from(["", "train", "validation", "test"]), min_size=12, max_size=12),
    INDEX_PAIRS,
    INDEX_PAIRS,
    INDEX_PAIRS,
)
def test_copies_never_span_splits_and_stated_splits_are_kept(
    splits, identical, confirmed, probable
):
    entries = [Entry(str(index), io.BytesIO, "a", split) for index, split in enumerate(splits)]
    result = split_entries(entries, Duplicates(identical, confirmed, probable), FRACTIONS, 0)
    for first, second in identical + confirmed:
        assert len({result[first].split, result[second].split} - {""}) <= 1
    copy_indices = {index for pair in identical + confirmed for index in pair}
    for index, (split, entry) in enumerate(zip(splits, result, strict=True)):
        assert entry.status == "ok" or (index in copy_indices and split != "test")
        if split in ("validation", "test") and entry.status == "ok":
            assert entry.split == split


@pytest.mark.parametrize("kind", ["confirmed", "probable"])
def test_a_chain_of_pairs_does_not_absorb_a_class(kind):
    entries = create_entries([300, 300])
    splits = compute_splits(entries, 0, Duplicates(**{kind: list(pairwise(range(300)))}))
    counts = Counter(splits[entry.path] for entry in entries[:300])
    assert counts.keys() == {"train", "validation", "test"}
    assert counts["train"] >= 150


def test_a_confirmed_copy_joins_two_large_groups():
    entries = [Entry(str(index), io.BytesIO, "a", group=str(index // 80)) for index in range(800)]
    for seed in range(10):
        splits = compute_splits(entries, seed, Duplicates(confirmed=[(0, 80)]))
        assert splits["0"] == splits["80"]
