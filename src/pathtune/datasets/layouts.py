"""Infers labels and splits from the directories of the images, on disk or in an archive."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from pathtune.core.errors import PathtuneError
from pathtune.datasets.directory_names import (
    format_names,
    is_generic_name,
    is_partition_name,
    parse_split_name,
    remove_split_word,
)
from pathtune.datasets.entries import (
    NO_CLASS_DIRECTORY,
    SPLIT_NAMES,
    TEST,
    TRAIN,
    UNLABELLED,
    Entry,
    normalize_label,
)

_TABLE_REMEDY = "list the images in a table with the columns path and label"


@dataclass(eq=False)
class _Directory:
    """A directory with images in or below it. `path` is empty or ends with a slash."""

    name: str = ""
    path: str = ""
    children: dict[str, _Directory] = field(default_factory=dict)
    images: list[Entry] = field(default_factory=list)

    def iter_directories(self) -> Iterator[_Directory]:
        stack = [self]
        while stack:
            yield (directory := stack.pop())
            stack.extend(directory.children.values())

    def iter_images(self) -> Iterator[Entry]:
        return (image for directory in self.iter_directories() for image in directory.images)

    def get_only_child(self) -> _Directory | None:
        return next(iter(self.children.values())) if len(self.children) == 1 else None


@dataclass(frozen=True)
class _Assignment:
    """The label and split of all images in and below `directory`. No label means unlabelled."""

    directory: _Directory
    label: str = ""
    split: str = ""


def label_by_directory(images: Sequence[Entry], check_nesting: bool = True) -> list[Entry]:
    """Return `images` in order, each with a label and split or with the reason why it has none.

    With `check_nesting`, class directories that repeat each other's subdirectories are an error.
    """
    assignments = _assign_directories(_skip_wrappers(_build_tree(images)))
    if check_nesting:
        _check_repeated_subdirectories(assignments)
    by_path = {}
    for assignment in assignments:
        label, split = normalize_label(assignment.label), assignment.split
        for image in assignment.directory.iter_images():
            by_path[image.path] = label, split
    entries = []
    for image in images:
        label, split = by_path.get(image.path, ("", ""))
        if label:
            entries.append(replace(image, label=label, split=split))
        else:
            status = UNLABELLED if image.path in by_path else NO_CLASS_DIRECTORY
            entries.append(replace(image, status=status))
    return entries


def _build_tree(images: Sequence[Entry]) -> _Directory:
    root = _Directory()
    for image in images:
        directory = root
        for name in image.path.split("/")[:-1]:
            if name not in directory.children:
                directory.children[name] = _Directory(name, f"{directory.path}{name}/")
            directory = directory.children[name]
        directory.images.append(image)
    return root


def _skip_wrappers(directory: _Directory) -> _Directory:
    """A single subdirectory is a wrapper, unless it is the only class."""
    while (child := directory.get_only_child()) and child.children:
        directory = child
    return directory


def _is_flat(directory: _Directory) -> bool:
    """Whether no subdirectory could be a class, as in `test/` and `test/test/images/`."""
    while (child := directory.get_only_child()) and (
        child.name == directory.name or is_generic_name(child.name) or child.name == "unknown"
    ):
        directory = child
    return not directory.children


def _assign_directories(root: _Directory) -> list[_Assignment]:
    root = _remove_nested_copy(root)
    return _assign_split_class(root) or _assign_compound_names(root) or _assign_classes(root)


def _remove_nested_copy(root: _Directory) -> _Directory:
    """Many Kaggle downloads repeat all their files in one more subdirectory."""
    for name, child in root.children.items():
        inner = _skip_wrappers(child)
        if len(inner.children) == len(root.children) - 1 > 1 and not parse_split_name(name):
            siblings = {key: value for key, value in root.children.items() if key != name}
            outer = replace(root, children=siblings, images=[])
            if _list_relative_paths(outer) == _list_relative_paths(replace(inner, images=[])):
                return outer
    return root


def _list_relative_paths(directory: _Directory) -> set[str]:
    return {image.path.removeprefix(directory.path) for image in directory.iter_images()}


def _find_split_directories(parent: _Directory) -> dict[str, str]:
    """Map subdirectory names to splits. A name such as `test_tube` needs a sibling as evidence."""
    names = {name: parsed for name in parent.children if (parsed := parse_split_name(name))}
    splits = {name: parsed.split for name, parsed in names.items() if not parsed.affix}
    evidence = {
        name: {("affix", parsed.affix)}
        | {("class", child) for child in _skip_wrappers(parent.children[name]).children}
        for name, parsed in names.items()
    }
    splits_by_evidence: dict[tuple[str, str], set[str]] = {}
    for name, keys in evidence.items():
        for key in keys:
            if key[0] == "affix" or not (is_generic_name(key[1]) or is_partition_name(key[1])):
                splits_by_evidence.setdefault(key, set()).add(names[name].split)
    for name, keys in evidence.items():
        if any(len(splits_by_evidence.get(key, ())) > 1 for key in keys):
            splits[name] = names[name].split
    if len(names) == len(parent.children) == 2 and TEST in splits.values():
        splits |= {name: TRAIN for name, parsed in names.items() if parsed.split == TRAIN}
    return splits


def _assign_split_class(root: _Directory) -> list[_Assignment]:
    """Handle SPLIT/CLASS. Return no assignments for another layout."""
    splits = _find_split_directories(root)
    training = [root.children[name] for name in splits if splits[name] == TRAIN]
    # A directory called train that holds images directly can be a class: the vehicle.
    classes = {
        name for item in training if not _is_flat(item) for name in _skip_wrappers(item).children
    }
    if not classes:
        return []
    is_certain = len(set(splits.values())) > 1 or any(
        item.name.lower() not in SPLIT_NAMES for item in training
    )
    for name, directory in root.children.items():
        parsed = parse_split_name(name)
        is_prediction = parsed and parsed.split == UNLABELLED
        if parsed and (is_certain or is_prediction) and _is_flat(directory):
            splits.setdefault(name, UNLABELLED)
        elif splits.get(name) == UNLABELLED and not _is_flat(directory):
            del splits[name]
    others = [directory for name, directory in root.children.items() if name not in splits]
    if others:
        if is_certain or any(not classes.isdisjoint(item.children) for item in others):
            raise PathtuneError(
                f"The source has the split directories {format_names(splits)}, and beside them "
                f"images in: {format_names(item.path[:-1] for item in others)}. Move these out, "
                f"or rename them to one of: {', '.join(SPLIT_NAMES)}."
            )
        return []
    if len({parsed.affix for item in training if (parsed := parse_split_name(item.name))}) > 1:
        raise PathtuneError(
            "The source has several training directories: "
            f"{format_names(item.path[:-1] for item in training)}. Keep one, or merge them."
        )
    return [
        assignment
        for name, split in splits.items()
        for assignment in _assign_split(root.children[name], split, classes)
    ]


def _assign_split(directory: _Directory, split: str, classes: set[str]) -> list[_Assignment]:
    if _is_flat(directory) and classes.isdisjoint(directory.children):
        return [_Assignment(directory)]
    while (child := directory.get_only_child()) and child.children:
        if child.name in classes and classes.isdisjoint(child.children):
            break
        directory = child
    return [_Assignment(child, name, split) for name, child in directory.children.items()]


def _assign_compound_names(root: _Directory) -> list[_Assignment]:
    """Handle CLASS_SPLIT and SPLIT_CLASS. Return no assignments for another layout."""
    names = {name: parse_split_name(name) for name in root.children}
    splits = {name: parsed.split for name, parsed in names.items() if parsed and parsed.affix}
    if len(splits) < len(names) or not _find_split_directories(root):
        return []
    labels = {name: remove_split_word(name) for name in splits}
    if len({labels[name] for name in splits if splits[name] == TRAIN}) < 2:
        return []
    return [
        _Assignment(root.children[name], "" if split == UNLABELLED else labels[name], split)
        for name, split in splits.items()
    ]


def _assign_classes(root: _Directory) -> list[_Assignment]:
    """Handle class directories, which can have held-out directories beside or in them."""
    splits = _find_split_directories(root)
    held_out = {name: split for name, split in splits.items() if split != TRAIN}
    # `valid` is a class beside `invalid`, and where nothing else suggests a split.
    if "invalid" in map(str.lower, root.children) or len(held_out) == 1:
        held_out = {
            name: split
            for name, split in held_out.items()
            if name.lower() != "valid"
            or any(key in root.children for key in root.children[name].children)
        }
    if TRAIN in splits.values() and held_out and len(root.children) - len(splits) < 2:
        raise PathtuneError(
            f"{format_names(root.children[name].path[:-1] for name in splits)} are split "
            "directories without class directories, and no label table lists their images. "
            f"Sort the images into one subdirectory for each class, or {_TABLE_REMEDY}."
        )
    assignments = []
    remaining = dict(root.children)
    for name, split in held_out.items():
        directory = root.children[name]
        inner = _skip_wrappers(directory)
        if _is_flat(directory):
            assignments.append(_Assignment(remaining.pop(name)))
        elif split != UNLABELLED and any(key in root.children for key in inner.children):
            assignments += [_Assignment(item, item.name, split) for item in inner.children.values()]
            del remaining[name]
    parent = _skip_wrappers(replace(root, children=remaining))
    if len(parent.children) < 2:
        # `control` and `test` alone are two classes.
        return _assign_class_split(root)
    unlabelled = [item.directory.name for item in assignments if not item.label]
    if len({held_out[name] for name in unlabelled}) < len(unlabelled):
        raise PathtuneError(
            f"{format_names(unlabelled)} could be classes or unlabelled splits. Rename them if "
            "they are classes, or else move them out."
        )
    if parent.path != root.path:
        return assignments + _assign_directories(parent)
    return assignments + _assign_class_split(parent)


def _assign_class_split(root: _Directory) -> list[_Assignment]:
    """Handle CLASS and CLASS/SPLIT."""
    splits = {name: _find_split_directories(child) for name, child in root.children.items()}
    stated = [set(by_name.values()) for by_name in splits.values()]
    has_splits = (
        all(len(splits[name]) == len(item.children) > 0 for name, item in root.children.items())
        or any(TRAIN in values and len(values) > 1 for values in stated)
        or sum(TEST in values for values in stated) > 1
    )
    assignments = []
    for name, directory in root.children.items():
        if not has_splits or not splits[name]:
            _check_not_a_dataset(directory, root)
            assignments.append(_Assignment(directory, name))
            continue
        if not all(stated) and (
            is_generic_name(name) or any(item.children for item in directory.children.values())
        ):
            _check_not_a_dataset(directory, root)
        unknown = [item for key, item in directory.children.items() if key not in splits[name]]
        if unknown and TRAIN in splits[name].values():
            raise PathtuneError(
                f"{directory.path[:-1]} has split directories, and beside them images in: "
                f"{format_names(item.path[:-1] for item in unknown)}. Move these out, or rename "
                f"them to one of: {', '.join(SPLIT_NAMES)}."
            )
        assignments.append(_Assignment(replace(directory, children={}), name))
        for key, child in directory.children.items():
            split = splits[name].get(key, "")
            assignments.append(_Assignment(child, "" if split == UNLABELLED else name, split))
    return assignments


def _check_not_a_dataset(directory: _Directory, root: _Directory) -> None:
    """Reject a class directory that contains a stated split, or its own siblings' classes."""
    for item in directory.iter_directories():
        splits = set(_find_split_directories(item).values())
        repeated_count = sum(name in root.children for name in item.children if name != item.name)
        is_repeated = repeated_count > 1 and not all(map(str.isdigit, item.children))
        if is_repeated or (TRAIN in splits and len(splits) > 1):
            raise PathtuneError(
                f"{item.path[:-1]} has the subdirectories {format_names(item.children)}, so "
                f"{directory.name} is a data set and not one of the classes "
                f"{format_names(root.children)}. Set data.image_directory: {item.path[:-1]} to "
                "use it alone, or move it out."
            )


def _check_repeated_subdirectories(assignments: Sequence[_Assignment]) -> None:
    """Reject `color/CLASS` beside `grayscale/CLASS`, where either level could be the classes."""
    subdirectories: dict[str, set[str]] = {}
    for assignment in assignments:
        if assignment.label:
            names = _skip_wrappers(assignment.directory).children
            subdirectories.setdefault(assignment.label, set()).update(
                name for name in names if not is_partition_name(name)
            )
    counts = Counter(name for names in subdirectories.values() for name in names)
    shared = {name for name, count in counts.items() if count > 1}
    labels = {
        label
        for label, names in subdirectories.items()
        if len(names & shared) >= max(2, len(names) / 2)
    }
    if len(labels) >= max(2, len(subdirectories) / 2):
        example = min(item.directory.path for item in assignments if item.label in labels)
        raise PathtuneError(
            f"The directories {format_names(labels)} have the same subdirectories "
            f"({format_names(shared)}), so either level could be the classes. If the "
            "subdirectories are the classes, choose one directory, such as "
            f"data.image_directory: {example[:-1]}, or {_TABLE_REMEDY}. If "
            f"{format_names(labels)} are the classes, set data.image_directory: ."
        )
