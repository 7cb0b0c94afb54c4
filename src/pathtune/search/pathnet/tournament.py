"""Stepwise PathNet's tournament, as ask and tell. Equation numbers are the paper's."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pathtune.core.geopath import Geopath, create_top_geopath


def create_random_geopath(
    gene_count: int, fixed_probability: float, rng: np.random.Generator
) -> Geopath:
    return (*(rng.random(gene_count - 1) >= fixed_probability).tolist(), True)


def create_random_population(
    gene_count: int, size: int, is_modified: bool, rng: np.random.Generator
) -> list[Geopath]:
    """Genes are fixed with probability 0.5, or if `is_modified` with a rising one (Eq. 34)."""
    probabilities = np.linspace(0, 1, size) if is_modified else np.full(size, 0.5)
    return [create_random_geopath(gene_count, probability, rng) for probability in probabilities]


def create_ladder_population(
    gene_count: int, size: int, max_adjustable: int | None = None
) -> list[Geopath]:
    """All genes adjustable, or the top `max_adjustable` ones, and then ever fewer."""
    counts = np.ceil(np.linspace(max_adjustable or gene_count - 1, 0, size, endpoint=False))
    return [create_top_geopath(gene_count, int(count)) for count in counts]


def update_bank[T](
    bank: Sequence[T],
    winner: Geopath,
    winner_weights: Sequence[T],
    loser: Geopath,
    loser_weights: Sequence[T],
) -> tuple[T, ...]:
    """Eq. 26: the winner's adjustable genes, and the loser's where the winner's are fixed."""
    return tuple(
        winner_weights[gene] if winner[gene] else loser_weights[gene] if loser[gene] else bank[gene]
        for gene in range(len(bank))
    )


@dataclass
class Tournament:
    """Pairs and mutates geopaths. It trains nothing."""

    population: list[Geopath]
    is_modified: bool
    rng: np.random.Generator
    # Indices of challengers that precede the randomly drawn ones.
    queue: tuple[int, ...] = ()
    # Short bouts are noisy, so the challenger must lead by this fraction of the first's score.
    margin: float = 0.0
    # Both populations start with the all-adjustable geopath (Eq. 36).
    winner_index: int = 0
    # A bout between equal geopaths decides nothing. The paper draws any rival nonetheless.
    avoids_equal_rivals: bool = False
    _pair: tuple[int, int] | None = None

    @property
    def best(self) -> Geopath:
        return self.population[self.winner_index]

    def ask(self) -> tuple[Geopath, Geopath]:
        """The next two contenders, which are different members of the population."""
        indices = range(len(self.population))
        first = self.winner_index if self.is_modified else int(self.rng.choice(indices))  # Eq. 35
        others = [index for index in indices if index != first]
        different = [index for index in others if self.population[index] != self.population[first]]
        if self.queue:
            second, self.queue = self.queue[0], self.queue[1:]
        else:
            second = int(
                self.rng.choice(different if different and self.avoids_equal_rivals else others)
            )
        self._pair = first, second
        return self.population[first], self.population[second]

    def tell(self, first_score: float, second_score: float) -> int:
        """Return the winner, 0 or 1. A higher score is better."""
        if self._pair is None:
            raise RuntimeError("tell() must follow ask()")
        threshold = first_score + self.margin * abs(first_score)
        scores = np.nan_to_num([threshold, second_score], nan=-np.inf)
        winner = int(scores[1] > scores[0])
        self.winner_index, loser_index = self._pair[winner], self._pair[1 - winner]
        self._pair = None
        mutations = self.rng.random(len(self.best) - 1) < 1 / len(self.best)
        self.population[loser_index] = (*np.logical_xor(self.best[:-1], mutations).tolist(), True)
        return winner
