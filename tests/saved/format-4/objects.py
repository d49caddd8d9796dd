import functools

import rodeo_agents
import rodeo_env
from rodeo_agents import HeuristicAgent, QLearningAgent, ValueIterationAgent
from rodeo_env import Game, RegretWrapper, evaluate, solve

TINY = ["B...", ".#X.", "...C"]


def passed_on(function):
    @functools.wraps(function)
    def wrapper(env, steps):
        return function(env, steps)

    return wrapper


@passed_on
def train(env, steps):
    assert isinstance(env.unwrapped.game, Game)
    assert evaluate(env.unwrapped.game, solve(env)).gap < 1e-6
    assert rodeo_env.time_limit(env.unwrapped.game) > 0
    assert all([RegretWrapper, QLearningAgent, HeuristicAgent, ValueIterationAgent])
    env.reset()
    env.step(0)
    return lambda cells: 2


class Walker:
    def __init__(self, action):
        self.action = action

    def predict(self, cells):
        assert all([rodeo_env, evaluate, solve, Game, RegretWrapper, QLearningAgent, HeuristicAgent, ValueIterationAgent])
        return self.action


def follower():
    heuristic = HeuristicAgent(Game(TINY), seed=0)

    def follow(env, steps):
        env.reset()
        env.step(0)
        return heuristic

    return follow


if __name__ == "__main__":
    agents = {"function": train, "instance": Walker(4), "closure": follower()}
    rodeo_agents.compare(agents, [TINY], steps=1, out="objects", resume=True, jobs=1)
