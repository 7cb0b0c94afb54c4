import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pathtune.core.geopath import format_geopath, parse_geopath, truncate_geopath
from pathtune.search.pathnet.tournament import (
    Tournament,
    create_ladder_population,
    create_random_population,
    update_bank,
)


def new_tournament(genes, size, modified, seed):
    rng = np.random.default_rng(seed)
    return Tournament(create_random_population(genes, size, modified, rng), modified, rng)


@pytest.mark.parametrize("modified", [True, False])
@pytest.mark.parametrize("seed", range(3))
def test_finds_a_planted_optimum(modified, seed):
    planted = parse_geopath("0110100011011")
    tournament = new_tournament(len(planted), 6, modified, seed)
    winners = []
    for _ in range(600):
        tournament.tell(*(np.equal(geopath, planted).sum() for geopath in tournament.ask()))
        winners.append(tournament.best)
    assert max(set(winners[-100:]), key=winners[-100:].count) == planted


def test_bank_follows_equation_26():
    bank = update_bank("bbbbb", parse_geopath("11001"), "wwwww", parse_geopath("10101"), "lllll")
    assert "".join(bank) == "wwlbw"


def test_modified_population_follows_equation_34():
    population = create_random_population(4001, 5, True, np.random.default_rng(0))
    fixed = [1 - np.mean(geopath[:-1]) for geopath in population]
    assert fixed == pytest.approx([0, 0.25, 0.5, 0.75, 1], abs=0.03)


def test_original_population_is_fair_coin_flips():
    population = create_random_population(4001, 3, False, np.random.default_rng(0))
    assert np.mean(population, axis=1) == pytest.approx(0.5, abs=0.03)


def test_ladder_runs_from_all_genes_to_the_top_ones():
    ladder = ["111111111", "001111111", "000011111", "000000111"]
    assert list(map(format_geopath, create_ladder_population(9, 4))) == ladder


@given(
    st.integers(2, 30), st.integers(2, 8), st.lists(st.booleans(), max_size=20), st.integers(0, 99)
)
def test_the_champion_always_plays_and_the_classifier_stays_adjustable(genes, size, upsets, seed):
    tournament = new_tournament(genes, size, True, seed)
    champion = (True,) * genes
    for upset in upsets:
        pair = tournament.ask()
        assert pair[0] == champion
        assert tournament.tell(0, upset - 0.5) == upset
        champion = pair[upset]
        assert all(geopath[-1] for geopath in tournament.population)


def test_the_loser_copies_the_winner_with_one_flip_in_l():
    tournament = new_tournament(50, 2, True, 0)
    flips = []
    for _ in range(1000):
        tournament.ask()
        tournament.tell(1, 0)
        flips.append(np.not_equal(*tournament.population).sum())
    assert np.mean(flips) == pytest.approx(49 / 50, abs=0.1)


def test_a_diverged_contender_loses():
    tournament = new_tournament(5, 3, True, 0)
    tournament.ask()
    assert tournament.tell(float("nan"), -100) == 1


@pytest.mark.parametrize(("challenger", "winner"), [(-0.95, 0), (-0.85, 1)])
def test_a_challenger_must_lead_by_the_margin(challenger, winner):
    tournament = Tournament(
        create_ladder_population(9, 3), True, np.random.default_rng(0), margin=0.1
    )
    tournament.ask()
    assert tournament.tell(-1, challenger) == winner


@pytest.mark.parametrize(
    ("whole", "expected"),
    [("111111", "1111"), ("000111", "0111"), ("000001", "0001"), ("101011", "1011")],
)
def test_a_truncated_network_keeps_its_number_of_top_genes(whole, expected):
    assert format_geopath(truncate_geopath(parse_geopath(whole), 4)) == expected


@pytest.mark.parametrize(
    ("avoids_equal_rivals", "expected"), [(False, {"11", "01"}), (True, {"01"})]
)
def test_equation_35_draws_any_rival(avoids_equal_rivals, expected):
    population, rng = list(map(parse_geopath, ("11", "11", "01"))), np.random.default_rng(0)
    tournament = Tournament(population, True, rng, avoids_equal_rivals=avoids_equal_rivals)
    assert {format_geopath(tournament.ask()[1]) for _ in range(30)} == expected
