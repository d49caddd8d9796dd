import gymnasium as gym
import numpy as np
import pytest

from rodeo_agents import PlannerAgent, load
from rodeo_agents.common.planning import MOST_ROUNDS
from rodeo_env import Game, evaluate, solve

from helpers import SEALED, run_python


@pytest.mark.parametrize("rules", [{}, {"lethal": True}, {"temper": 0.8}, {"can_wait": True, "cut_corners": False}])
def test_it_comes_near_the_optimum_with_no_model_of_the_game(rules, monkeypatch):
    game = Game(**rules)
    with monkeypatch.context() as patch:
        for name in ("envs.single.RodeoEnv.P", "solver.value_iteration.Solution", "core.transitions._successors"):
            patch.delattr(f"rodeo_env.{name}")
        agent = PlannerAgent(game, seed=0, steps=10_000).learn()
    assert agent.steps == 10_000
    assert agent.bull.moves.sum() == 10_000
    assert evaluate(game, agent, limit=200).gap < 0.01


@pytest.mark.parametrize(
    ("game", "largest_gap"),
    [
        pytest.param(Game("maze", cut_corners=False), 0.03, id="values that settle slowly"),
        pytest.param(Game("classic", temper=0.5), 0.01, id="a deciding case that is seldom seen"),
    ],
)
def test_it_comes_near_the_optimum_on_hard_games(game, largest_gap):
    assert evaluate(game, PlannerAgent(game, seed=0).learn()).gap < largest_gap


def planned_rounds(agent):
    """Return the rounds that the plan expects from the start."""
    game = agent.game
    board = np.stack([game.corral.walls, game.corral.pens])
    bulls, robots = game.split(np.array([game.start]))
    rounds = agent.bull.rounds_after_moves(board, game.coordinates[bulls], game.coordinates[robots], game.n_actions)
    return 1 + rounds.min()


def test_a_plan_from_the_true_chances_has_the_optimal_value():
    game = Game(["B" + "." * 12 + "X", "#" * 14, "C." + "#" * 12], sight=0)  # a random walk, with the robot shut in
    agent = PlannerAgent(game, seed=0)
    for walls in range(16):
        agent.bull.moves[:, walls, :4] = [0 if walls >> side & 1 else 10**9 for side in range(4)]
    assert planned_rounds(agent) == pytest.approx(solve(game).t_star, rel=1e-4)


def test_planning_ends_where_the_start_is_hopeless():
    agent = PlannerAgent(Game(SEALED), seed=0, steps=500, random_starts=0).learn()
    assert planned_rounds(agent) == pytest.approx(MOST_ROUNDS, rel=1e-3)


@pytest.mark.slow
def test_on_a_set_of_levels_it_is_saved_and_plays_any_corral(rodeo, inline, no_pictures):
    levels = ["--levels", 30, "--kind", "open", "maze", "--test-levels", 3]
    [run] = rodeo("train", "planner", *levels, "--steps", 10_000, "--out", "out", "--json").json["runs"]
    assert run["gap"] < 0.01
    assert run["plans"] is True
    assert evaluate(gym.make("Rodeo-v0", observation="grid"), load("out")).gap < 0.01


@pytest.mark.slow
def test_it_needs_no_torch():
    code = "import sys, rodeo_agents, rodeo_env\nrodeo_agents.PlannerAgent(rodeo_env.Game()).learn(1)\n"
    assert run_python(code + "print('torch' in sys.modules)") == "False"
