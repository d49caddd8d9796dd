import shlex
from pathlib import Path

import numpy as np
import pytest

from rodeo_env import Game, solve
from rodeo_env.heuristics import Estimate
from rodeo_scripts.questions.calculations import heuristics, termination
from rodeo_scripts.questions.plots import tail_figure

from helpers import SEALED

LANE = ["B....", ".#X#.", "....C"]


@pytest.mark.parametrize("corral", [LANE, ["BX.C"], "two-pens", "maze"], ids=str)
def test_the_estimate_is_fitted_to_the_corral(corral):
    game = Game(corral)
    solution = solve(game)
    answer = heuristics(solution)
    states = solution.finite_unfinished_states()
    estimates = Estimate(game).terms(*game.split(states)) @ list(answer["weights"].values())
    error = np.abs(estimates - solution.values[states]).mean() / solution.values[states].mean()
    assert answer["estimate_error"] == pytest.approx(error)
    assert error < min(0.2, answer["classic_error"])
    assert answer["estimate_at_start"] == pytest.approx(solution.t_star, rel=0.3)


@pytest.mark.parametrize("name", ["my lane.txt", "-lane.txt"])
def test_the_suggested_command_scores_the_same_game(rodeo, name):
    Path(name).write_text("\n".join(LANE))
    out = rodeo("answers", f"--corral={name}", "--sight", 1, "--can-wait", "--no-cut-corners", "--temper", 0.75).out
    _, *suggested = shlex.split(out.splitlines()[-1].partition(": ")[2])
    game = Game(LANE, sight=1, can_wait=True, cut_corners=False, temper=0.75)
    assert rodeo(*suggested, "--json").json["t_star"] == pytest.approx(solve(game).t_star)
    assert "lasting more than m × k rounds" in " ".join(out.split())


def test_a_hopeless_corral_gets_no_formula_and_no_command(rodeo):
    Path("sealed.txt").write_text("\n".join(SEALED))
    assert "nothing to estimate" in rodeo("answers", "--corral", "sealed.txt").out.splitlines()[-1]


def test_the_tail_of_a_game_that_is_sure_to_end_falls_to_nothing():
    game = Game(["BX.C"])
    [axes] = tail_figure(game, termination(solve(game))).axes
    assert axes.get_yscale() == "linear"
    assert axes.get_xlim()[0] == 0
    assert list(axes.lines[0].get_ydata()[:2]) == [1, 0]
