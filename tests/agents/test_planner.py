import gymnasium as gym
import pytest

from rodeo_agents import PlannerAgent, load
from rodeo_env import Game, evaluate

from helpers import run_python


@pytest.mark.parametrize("rules", [{}, {"lethal": True}, {"temper": 0.8}, {"can_wait": True, "cut_corners": False}])
def test_it_comes_near_the_optimum_with_no_model_of_the_game(rules, monkeypatch):
    game = Game(**rules)
    with monkeypatch.context() as patch:
        for name in ("envs.single.RodeoEnv.P", "solver.value_iteration.Solution", "core.transitions._successors"):
            patch.delattr(f"rodeo_env.{name}")
        agent = PlannerAgent(game, seed=0, steps=10_000).learn()
    assert (agent.steps, agent.bull.moves.sum()) == (10_000, 10_000)
    assert evaluate(game, agent, limit=200).gap < 0.01


@pytest.mark.slow
def test_on_a_set_of_levels_it_is_saved_and_plays_any_corral(rodeo, inline, no_pictures):
    levels = ["--levels", 30, "--kind", "open", "maze", "--test-levels", 3]
    [run] = rodeo("train", "planner", *levels, "--steps", 10_000, "--out", "out", "--json").json["runs"]
    assert (run["gap"] < 0.01, run["plans"]) == (True, True)
    assert evaluate(gym.make("Rodeo-v0", observation="grid"), load("out")).gap < 0.01


@pytest.mark.slow
def test_it_needs_no_torch():
    code = "import sys, rodeo_agents, rodeo_env\nrodeo_agents.PlannerAgent(rodeo_env.Game()).learn(1)\n"
    assert run_python(code + "print('torch' in sys.modules)") == "False"
