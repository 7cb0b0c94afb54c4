"""A geopath states for each gene whether it is adjustable."""

import itertools
from collections.abc import Sequence
from typing import Any

# The last gene is the classifier, which is always adjustable.
Geopath = tuple[bool, ...]
CLASSIFIER_GENE = "classifier"


def create_top_geopath(gene_count: int, adjustable_count: int) -> Geopath:
    """The geopath that adjusts the classifier and the `adjustable_count` genes below it."""
    return tuple(index >= gene_count - 1 - adjustable_count for index in range(gene_count))


def truncate_geopath(geopath: Geopath, gene_count: int) -> Geopath:
    """For a network of only the lowest genes. The top N genes of the whole become its top N."""
    adjustable_count = sum(geopath) - 1
    if geopath == create_top_geopath(len(geopath), adjustable_count):
        return create_top_geopath(gene_count, adjustable_count)
    return (*geopath[: gene_count - 1], True)


def list_adjustable_genes(geopath: Geopath) -> list[int]:
    return [gene for gene, is_adjustable in enumerate(geopath) if is_adjustable]


def format_geopath(geopath: Geopath) -> str:
    return "".join("01"[gene] for gene in geopath)


def parse_geopath(text: str) -> Geopath:
    return tuple(digit == "1" for digit in text)


def describe_geopath(geopath: Geopath, gene_names: Sequence[str]) -> dict[str, Any]:
    """The stored form: a digit for each gene, and the names of the adjustable genes."""
    adjustable = list(itertools.compress(gene_names, geopath))
    return {"genes": format_geopath(geopath), "adjustable": adjustable}
