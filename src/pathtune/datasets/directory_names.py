"""What the name of a directory or a table says about its content."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache

from pathtune.datasets.entries import SPLIT_NAMES, UNLABELLED

MAX_LISTED_NAMES = 8

_GENERIC = "sets?|data|datasets?|images?|imgs?|folders?|dir|files?|split|jpe?g|png"
_GENERIC_WORD = re.compile(rf"{_GENERIC}|\d+|v")
_UNLABELLED_NAMES = (
    *("pred", "predict", "prediction", "predictions", "inference", "unlabeled", "unlabelled"),
)
_SPLIT_BY_WORD = SPLIT_NAMES | dict.fromkeys(_UNLABELLED_NAMES, UNLABELLED)
_SPLIT_WORD = re.compile(rf"({'|'.join(_SPLIT_BY_WORD)})(?:{_GENERIC})?")
# Words end at separators, at digits and at the capitals of camel case.
_WORD = re.compile(r"\d+|[A-Z]+(?![^\W\d_A-Z])|[^\W\d_][^\W\d_A-Z]*")
_PARTITION = re.compile(
    r"(19|20)\d\d([-_.]?\d\d){0,2}"
    r"|(.*[\W_])?(batch|part|shard|chunk|fold|session|day|run|images?|imgs?)[\W_]*\d+",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class SplitName:
    """`split` is one of `SPLITS` or `UNLABELLED`. `affix` is "seg" for `seg_train`.

    Generic words are no affix, so `Training Set` and `train2017` have none.
    """

    split: str
    affix: str


@lru_cache(maxsize=4096)
def parse_split_name(name: str) -> SplitName | None:
    """Return None unless exactly one word of `name` names a split; `contest` has no such word."""
    if name.lower() in SPLIT_NAMES:
        return SplitName(SPLIT_NAMES[name.lower()], "")
    splits, affix_words = set(), []
    for word in _WORD.findall(name):
        if match := _SPLIT_WORD.fullmatch(word.lower()):
            splits.add(_SPLIT_BY_WORD[match[1]])
        elif not _GENERIC_WORD.fullmatch(word.lower()):
            affix_words.append(word.lower())
    return SplitName(splits.pop(), " ".join(affix_words)) if len(splits) == 1 else None


def remove_split_word(name: str) -> str:
    """Return `Cat` for `Cat_train`."""
    remainder = _WORD.sub(
        lambda word: "" if _SPLIT_WORD.fullmatch(word[0].lower()) else word[0], name
    )
    return remainder.strip(" _-.")


def find_split(names: Iterable[str]) -> str:
    """Return the split that the first split name among `names` states, or ""."""
    parsed_names = filter(None, map(parse_split_name, names))
    return next((parsed.split for parsed in parsed_names if parsed.split != UNLABELLED), "")


def is_generic_name(name: str) -> bool:
    """Whether `name` says nothing about a class, as `images` and `train_data` do."""
    if parsed := parse_split_name(name):
        return not parsed.affix
    words = [word.lower() for word in _WORD.findall(name) if not word.isdigit()]
    return bool(words) and all(re.fullmatch(_GENERIC, word) for word in words)


def is_partition_name(name: str) -> bool:
    """Whether `name` is a date or a numbered part of a collection, such as `batch_2`."""
    return _PARTITION.fullmatch(name) is not None


def format_names(names: Iterable[str]) -> str:
    """Return a sorted list of bounded length, for error messages."""
    unique_names = sorted(set(names))
    omitted_count = len(unique_names) - MAX_LISTED_NAMES
    suffix = f" and {omitted_count:,} more" if omitted_count > 0 else ""
    return ", ".join(unique_names[:MAX_LISTED_NAMES]) + suffix
