"""Rodeo's own things, as a user's agent may hold them. `fingerprints.json` has what 0.4.0 made of each."""

from importlib import import_module

import gymnasium as gym

import rodeo_agents
import rodeo_env
from rodeo_agents import settings
from rodeo_env import rules

MODULES = ["rodeo_env", "rodeo_env.sb3", "rodeo_env.duel", "rodeo_env.heuristics", "rodeo_agents"]
MODULES += ["rodeo_agents.settings"]


def things():
    found = {}
    for module in map(import_module, MODULES):
        found |= {f"{module.__name__}.{name}": getattr(module, name) for name in module.__all__}
    game = rodeo_env.Game(["B...", ".#X.", "...C"])
    for kind in ("cells", "index", "features", "grid"):
        env = gym.make("Rodeo-v0", **game.keywords, observation=kind)
        found[f"a heuristic agent on {kind}"] = rodeo_agents.HeuristicAgent(env, seed=0)
    found["a random agent"] = rodeo_agents.RandomAgent(game, seed=0)
    found["an optimal agent"] = rodeo_agents.ValueIterationAgent(game, rodeo_env.solve(game), seed=0)
    found["a trained learner"] = rodeo_agents.QLearningAgent(game, seed=0).learn(100)
    found["a learner's method"] = found["a trained learner"].predict
    found["an env"] = gym.make("Rodeo-v0", **game.keywords)
    found["settings"] = settings.PPOSettings(steps=1000)
    found |= {"a compiled rule": rules.play_round, "the steps": rules.STEPS}
    return found
