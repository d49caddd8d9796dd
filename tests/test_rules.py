"""Positions set up by hand, and what must follow from each."""

import os
import shutil
from collections import Counter

import gymnasium as gym
import numpy as np
import pytest

from rodeo_env import Action, Game, RodeoEnv, solve
from rodeo_env import rules as r

from helpers import ROOT, run_python

OPEN = ["X......", ".......", ".......", "...B...", ".......", ".......", "......C"]


def after(bull, robot, action, corral="classic", **options):
    """Return the chance of each (bull, robot) that follows an action."""
    env = RodeoEnv(corral, **options)
    chances = {}
    for chance, next_state, _, _ in env.P[env.game.encode(bull, robot)][action]:
        position = env.game.decode(next_state) if next_state < env.game.n_states else "crush"
        chances[position] = chance
    return chances


def robot_after(*arguments, **options):
    [robot] = {robot for _, robot in after(*arguments, **options)}
    return robot


def test_actions_run_clockwise_from_north():
    cells = [robot_after((0, 0), (10, 10), action) for action in range(8)]
    assert cells == [(9, 10), (9, 11), (10, 11), (11, 11), (11, 10), (11, 9), (10, 9), (9, 9)]
    assert [action.name for action in Action] == ["N", "NE", "E", "SE", "S", "SW", "W", "NW", "WAIT"]


@pytest.mark.parametrize(
    ("bull", "robot", "action", "expected"),
    [
        ((0, 0), (12, 12), Action.E, (12, 11)),  # the edge: E, SE, S and SW are all blocked
        ((0, 0), (8, 6), Action.N, (8, 7)),  # walls
        ((2, 3), (3, 3), Action.N, (2, 4)),  # the bull
        ((9, 9), (0, 3), Action.NW, (0, 4)),  # round past north
    ],
)
def test_a_blocked_action_turns_clockwise(bull, robot, action, expected):
    assert robot_after(bull, robot, action) == expected


def test_with_can_wait_a_blocked_action_waits():
    assert robot_after((0, 0), (12, 12), Action.E, can_wait=True) == (12, 12)
    assert robot_after((0, 0), (9, 9), Action.WAIT, can_wait=True) == (9, 9)


def test_the_deadlock_never_moves():
    for action in range(8):
        assert after((5, 6), (6, 6), action) == {((5, 6), (6, 6)): 1.0}


def test_the_robot_passes_a_walls_corner_only_with_cut_corners():
    assert robot_after((0, 0), (4, 5), Action.SE) == (5, 6)
    assert robot_after((0, 0), (4, 5), Action.SE, cut_corners=False) == (4, 4)


def test_the_bull_is_no_corner():
    assert robot_after((2, 3), (3, 3), Action.NE, cut_corners=False) == (2, 4)


@pytest.mark.parametrize(
    ("bull", "robot", "options", "expected"),
    [
        ((3, 3), (6, 3), {}, {(2, 3), (3, 4), (4, 3), (3, 2)}),  # just out of sight
        ((3, 3), (5, 3), {}, {(4, 3)}),  # in line
        ((3, 3), (5, 5), {}, {(4, 3), (3, 4)}),  # the corner of its view
        ((3, 3), (6, 3), {"sight": 3}, {(4, 3)}),
        ((3, 3), (3, 4), {}, {(3, 3)}),  # next to the robot
        ((3, 3), (3, 4), {"sight": 0}, {(2, 3), (4, 3), (3, 2)}),  # blind, but still blocked
        ((0, 6), (6, 0), {}, {(0, 5), (1, 6)}),
    ],
)
def test_the_bull_picks_uniformly_among_its_replies(bull, robot, options, expected):
    assert set(Game(OPEN, **options).bull_replies(bull, robot)) == expected
    chances = after(bull, robot, Action.WAIT, OPEN, can_wait=True, **options)
    assert chances == {(cell, robot): 1 / len(expected) for cell in expected}


def test_the_bull_sees_through_walls_and_reacts_to_the_new_cell():
    assert after((5, 6), (6, 3), Action.E) == {((6, 6), (6, 4)): 1.0}
    assert after((6, 4), (6, 7 + 1), Action.N, sight=4) == {((5, 4), (5, 8)): 1.0}


def test_penning_counts_its_round_and_any_pen_will_do():
    env = RodeoEnv(["X.BX.C"], can_wait=True, sight=3)
    env.reset()
    _, reward, terminated, _, info = env.step(Action.WAIT)
    assert reward == -1.0
    assert terminated
    assert info["is_success"]
    assert env.position[0] == (0, 3)


@pytest.mark.parametrize("sight", [0, 2])
def test_a_lethal_bull_crushes_even_on_a_pen(sight):
    env = RodeoEnv(["BXC"], lethal=True, sight=sight)
    env.reset()
    observation, reward, terminated, _, info = env.step(Action.W)
    assert observation.tolist() == [0, 1, 0, 1]
    assert reward == -1001.0
    assert terminated
    assert info["crushed"]
    assert not info["is_success"]
    assert env.P[env.game.start][Action.W] == [(1.0, 6, -1001.0, True)]
    assert env.P[6][0] == [(1.0, 6, 0.0, True)]


def test_a_diagonal_neighbour_is_not_crushed():
    assert "crush" not in after((1, 1), (3, 3), Action.NW, lethal=True)


def test_states_are_numbered_by_the_bulls_cell_and_then_the_robots():
    game = Game(["B#.", "XC."])
    assert game.n_states == 20
    assert [game.encode(*cells) for cells in (((0, 0), (0, 2)), ((0, 2), (0, 0)), ((1, 1), (1, 2)))] == [0, 4, 15]
    assert [game.encode(*game.decode(state)) for state in range(20)] == list(range(20))


@pytest.mark.parametrize("number", [-1, 20, 1.0])
def test_a_number_that_is_no_state_is_refused(number):
    with pytest.raises(ValueError, match="state"):
        Game(["B#.", "XC."]).decode(number)


@pytest.mark.parametrize(
    ("bull", "robot", "options", "expected"),
    [
        ((3, 3), (5, 3), {}, {(4, 3): 0.85, (2, 3): 0.05, (3, 2): 0.05, (3, 4): 0.05}),
        ((3, 3), (6, 3), {}, {(4, 3): 0.25, (2, 3): 0.25, (3, 2): 0.25, (3, 4): 0.25}),  # out of sight
        ((0, 6), (0, 5), {}, {(0, 6): 0.8, (1, 6): 0.2}),  # a charge with nowhere to go is a stay
        ((0, 6), (0, 5), {"lethal": True}, {(0, 5): 1.0}),
    ],
)
def test_temper_mixes_charging_with_wandering(bull, robot, options, expected):
    assert Game(OPEN, temper=0.8, **options).bull_replies(bull, robot) == pytest.approx(expected)
    envs = gym.make_vec("Rodeo-v0", 20_000, corral=OPEN, temper=0.8, can_wait=True, **options)
    envs.reset(seed=0, options={"bull": bull, "robot": robot})
    observations, *_ = envs.step(np.full(20_000, Action.WAIT))
    cells = Counter(map(tuple, observations[:, :2].tolist()))
    assert {cell: count / 20_000 for cell, count in cells.items()} == pytest.approx(expected, abs=0.012)


def test_a_robot_beyond_its_influence_makes_no_difference():
    rules = Game("small", sight=1, temper=0.5, lethal=True).rules
    span = range(-6, 7)
    far = [(down, right) for down in span for right in span if max(abs(down), abs(right)) > r.influence(rules)]
    for bull in range(len(rules.cells)):
        assert len({r.replies_to(rules, bull, *offset) for offset in far}) == 1


@pytest.mark.slow
def test_a_change_to_the_rules_reaches_the_solver_and_the_evaluator(tmp_path):
    """The copy keeps its compiled kernels, so this also shows that stale ones are not used."""
    rules = shutil.copytree(ROOT / "rodeo_env", tmp_path / "rodeo_env") / "rules.py"
    line = "    wander = rules.cells[uint(bull)].bull_open & ~onto_robot"
    assert line in rules.read_text()
    # A bull that does not see the robot never goes north.
    rules.write_text(rules.read_text().replace(line, f"{line} & ~(0 if sees(rules, down, right) else 1)"))
    code = """
from importlib.util import find_spec
from rodeo_env import Game, evaluate, solve
from plain_solver import PlainModel
game = Game("small")
solution = solve(game)
print(solution.t_star, PlainModel(game).t_star()[game.start], evaluate(game, solution, limit=2000).capped_rounds)
if find_spec("jax"):
    from rodeo_env.jax import make
    env, params = make("RodeoSmall-v0", max_episode_steps=2000)
    assert abs(env.best_return(params) / solution.t_star + 1) < 1e-5
"""
    output = run_python(code, cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(ROOT / "tests")})
    solved, plain, scored = map(float, output.split())
    assert solved == pytest.approx(plain) == scored
    assert solved != pytest.approx(solve(Game("small")).t_star)
