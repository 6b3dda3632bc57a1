import json
import math
from collections import Counter, defaultdict
from fractions import Fraction
from statistics import fmean

import pytest

from benchmarks.simulate.__main__ import main
from benchmarks.simulate.compare import RECORDED, Curve, split
from benchmarks.simulate.fit import Rates, copula_correlation, dirichlet_weights
from benchmarks.simulate.paper import Outcome
from benchmarks.simulate.player import Player

STATE = tuple(map(Fraction, (2, 3, 7)))
PLAYER = Player(
    Rates(
        proposing=defaultdict(lambda: 0.5),
        habit={3: 0.8},
        place=defaultdict(float),
        place_spread=1,
        slips=defaultdict(lambda: Counter(right=1)),
        judging=defaultdict(lambda: [0.2, 0.4, 0.2, 0]),
        answering={},
        answer_completions=0,
    )
)


def test_the_copula_matches_its_closed_form_for_even_chances():
    assert copula_correlation([0.5], math.acos(0.6) / math.pi) == pytest.approx(0.6, abs=0.01)


def test_fitting_the_players_proposals_gives_back_its_habit():
    def offers(seed, draw):
        return any(line.text == "7 + 3 = 10" for line in PLAYER.propose(STATE, seed, draw))

    disagreement = fmean(offers(seed, 0) != offers(seed, 1) for seed in range(500))
    assert copula_correlation([0.5], disagreement) == pytest.approx(0.8, abs=0.06)


def test_fitting_the_players_verdicts_gives_back_its_weights():
    groups = [[PLAYER.judge(STATE, seed, draw) for draw in range(3)] for seed in range(2_000)]
    assert dirichlet_weights(groups) == pytest.approx([0.2, 0.4, 0.2, 0], rel=0.25)


def test_a_curve_charges_for_searches_that_a_limit_cuts_short():
    curve = Curve([Outcome(True, 2), Outcome(True, 6), Outcome(False, 10), Outcome(False, 2)])
    assert curve.end == (5, 50)
    assert [curve.solved_for(cost) for cost in (1, 2, 3.9, 4)] == [0, 25, 25, 50]


def test_held_out_hands_were_neither_tuned_nor_fitted_on():
    rows = {name: dict(split([""] * 1_362, name)).keys() for name in ("held-out", "tuning")}
    assert rows["held-out"].isdisjoint({*rows["tuning"], *RECORDED})
    assert len(rows["held-out"]) + len(rows["tuning"]) == 1_362


@pytest.mark.slow
def test_the_papers_method_lands_near_its_recorded_run(data, tmp_path, capsys):
    picture = tmp_path / "curves.png"
    options = ["--every", "20", "--methods", "default", "--json", "--plot", str(picture)]
    assert main(["--data", str(data), *options]) == 0
    figures = json.loads(capsys.readouterr().out)
    # 69 of 100 has a 95% interval of 59 to 77. With a cache per hand, that run took 227 a hand.
    assert 59 <= figures["paper_on_recorded_hands"]["solved"] <= 77
    assert figures["paper_on_recorded_hands"]["completions"] == pytest.approx(227, rel=0.05)
    assert figures["default"]["solved"] > figures["paper"]["solved"]
    assert picture.stat().st_size > 10_000
