"""Any stack of wrappers with any way of writing a policy gets the score of plain play, or a refusal."""

import inspect
import pickle
from collections import defaultdict
from functools import cache, partial
from unittest.mock import patch

import gymnasium as gym
import numpy as np
from gymnasium import spaces, wrappers
from hypothesis import given, settings
from hypothesis import strategies as st

from rodeo_env import NotExactError, evaluate, simulate

ROWS = ["B...", ".#X.", "...C"]
LIMIT = 12
OWN_LIMIT = 10  # that of the wrapper `Limited`


def bare():
    return gym.make("Rodeo-v0", corral=ROWS, max_episode_steps=LIMIT)


class Shown(gym.Wrapper):
    """A wrapper that changes observations and, as wrappers often do, leaves the space as it was."""

    def __init__(self, env, change):
        super().__init__(env)
        self.change = change

    def reset(self, **keywords):
        observation, info = self.env.reset(**keywords)
        return self.change(observation), info

    def step(self, action):
        observation, *rest = self.env.step(action)
        return self.change(observation), *rest


class Limited(gym.Wrapper):
    """A time limit written by hand, with the attribute's name that Gymnasium's has."""

    def __init__(self, env):
        super().__init__(env)
        self._max_episode_steps = OWN_LIMIT
        self.done = 0

    def reset(self, **keywords):
        self.done = 0
        return self.env.reset(**keywords)

    def step(self, action):
        observation, reward, terminated, truncated, info = self.env.step(action)
        self.done += 1
        return observation, reward, terminated, truncated or self.done >= self._max_episode_steps, info


class Shifted(gym.ObservationWrapper):
    """A wrapper whose observations depend on attributes that are named like those of the libraries' wrappers."""

    def __init__(self, env):
        super().__init__(env)
        self.obs_rms = self.ret_rms = self.results_writer = self._max_episode_steps = 3
        self._update_running_mean = True
        self.training = True
        self.allow_early_resets = False

    def observation(self, obs):
        flags = self._update_running_mean, self.training, self.allow_early_resets
        return f"{obs} {self.results_writer} {self._max_episode_steps} {flags}"


OBSERVATIONS = {
    "tuple": lambda env: Shown(env, lambda obs: tuple(obs) if isinstance(obs, np.ndarray) else (obs,)),
    "dict": lambda env: Shown(env, lambda obs: {"seen": obs}),
    "text": lambda env: Shown(env, str),
    "blind to the bull's column": lambda env: Shown(
        env, lambda obs: obs * [1, 0, 1, 1] if hasattr(obs, "shape") else obs
    ),
    "own limit": Limited,
    "own names": Shifted,
    "statistics": wrappers.RecordEpisodeStatistics,
    "turned": lambda env: wrappers.TransformAction(env, lambda action: (action + 3) % 8, spaces.Discrete(8)),
}
WORDS = ["a", "bb", "ccc", "d", "ee", "fff", "g", "hh"]


def by_hash(observation, salt=0):
    return sum(number * letter for number, letter in enumerate(repr(observation).encode(), salt + 1)) // 7 % 8


class Table:
    """An agent whose `reset` forgets what it has learned."""

    def __init__(self, to_action):
        self.to_action = to_action
        self.learned = {"salt": 3}

    def reset(self):
        self.learned.clear()

    def predict(self, observation):
        return self.to_action(by_hash(observation, self.learned.get("salt", 0)))


class Stateful:
    def __init__(self, to_action):
        self.to_action = to_action

    def predict(self, observation, state=None, episode_start=None, deterministic=True):
        return self.to_action(by_hash(observation, state or 0)), (state or 0) + 1


class Clocked:
    def __init__(self, to_action):
        self.to_action = to_action
        self.done = 0

    def reset(self):
        self.done = 0

    def __call__(self, observation):
        self.done += 1
        return self.to_action(by_hash(observation, self.done > 8))


class Opening(Clocked):
    """An agent that has been played already, so that without its reset it would seem to have no memory."""

    def __init__(self, to_action):
        self.to_action = to_action
        self.done = 100


class Alternating:
    """An agent that goes on to the next of two tables at each reset."""

    def __init__(self, to_action):
        self.to_action = to_action
        self.salt = 0

    def reset(self):
        self.salt = 1 - self.salt

    def predict(self, observation):
        return self.to_action(by_hash(observation, self.salt))


def behind_a_lambda(to_action):
    agent = Opening(to_action)
    return lambda obs: agent(obs)


def keyed(to_action):
    table = defaultdict(int)
    return lambda observation: to_action((by_hash(observation) + table[str(observation)]) % 8)


def drawing(to_action):
    rng = np.random.default_rng(0)
    return lambda obs: to_action(0 if rng.random() < 0 else by_hash(obs))


# For each way of writing a policy: how it is built, its move for an observation in a round, and whether it has memory.
POLICIES = {
    "function": (lambda to_action: lambda obs: to_action(by_hash(obs)), lambda obs, _: by_hash(obs), False),
    "defaultdict": (keyed, lambda obs, _: by_hash(obs), False),
    "rounds left": (
        lambda to_action: lambda obs, rounds_left: to_action(by_hash(obs, rounds_left)),
        None,
        False,
    ),
    "draws in vain": (drawing, lambda obs, _: by_hash(obs), False),
    "own default": (
        lambda to_action: lambda obs, deterministic=False: to_action(by_hash(obs, deterministic)),
        lambda obs, _: by_hash(obs),
        False,
    ),
    "info's mask": (
        lambda to_action: lambda obs, action_mask=None: to_action(by_hash(obs, action_mask is not None)),
        lambda obs, _: by_hash(obs, 1),
        False,
    ),
    "forgetting reset": (Table, lambda obs, _: by_hash(obs, 3), False),
    "state": (Stateful, by_hash, True),
    "clock": (Clocked, lambda obs, done: by_hash(obs, done >= 8), True),
    "played clock": (Opening, lambda obs, done: by_hash(obs, done >= 8), True),
    "clock behind a lambda": (behind_a_lambda, lambda obs, done: by_hash(obs, done >= 8), True),
    "alternating": (Alternating, None, True),
}


def stack(names, in_words):
    env = bare()
    for name in names:
        env = OBSERVATIONS[name](env)
    return wrappers.TransformAction(env, WORDS.index, spaces.Text(3)) if in_words else env


@cache
def plain_play(names, policy):
    limit = OWN_LIMIT if "own limit" in names else LIMIT
    moves = {
        "rounds left": [lambda obs, done: by_hash(obs, limit - done)],
        "alternating": [lambda obs, _: by_hash(obs, 0), lambda obs, _: by_hash(obs, 1)],
    }
    return np.mean([mean_return(names, move, limit) for move in moves.get(policy, [POLICIES[policy][1]])])


def mean_return(names, move, limit):
    """Return the exact mean return of the textbook loop. The bull's moves come from `P`, and all else from the env."""
    env = stack(names, False)
    model = gym.make("Rodeo-v0", corral=ROWS, observation="index").unwrapped
    turns = 3 * names.count("turned")
    chances = {model.game.start: 1.0}
    total = 0.0
    for done in range(limit):
        next_chances = defaultdict(float)
        for state, chance in chances.items():
            bull, robot = model.game.decode(state)
            action = move(env.reset(options={"bull": bull, "robot": robot})[0], done)
            for probability, next_state, reward, has_ended in model.P[state][(action + turns) % 8]:
                total += chance * probability * reward
                if not has_ended:
                    next_chances[next_state] += chance * probability
        chances = next_chances
    return total


@settings(max_examples=120)
@given(
    st.lists(st.sampled_from(list(OBSERVATIONS)), max_size=3, unique=True),
    st.booleans(),
    st.sampled_from(list(POLICIES)),
)
def test_following_each_refusals_advice_gives_the_score_of_plain_play(names, in_words, policy):
    build, _, has_memory = POLICIES[policy]
    env = stack(names, in_words)
    agent = build(WORDS.__getitem__ if in_words else int)
    truth = plain_play(tuple(names), policy)
    before = pickle.dumps(getattr(agent, "learned", None))
    keywords = {}
    score = evaluate
    while True:  # each piece of advice is followed, as the author of that agent would
        try:
            with (
                patch("rodeo_env.adapters.checking.verification.CALLS_IF_DRAWING", 100),
                patch("rodeo_env.adapters.checking.verification.CALLS_FOR_RARE_STATES", 100),
            ):
                result = score(env, agent, **keywords)
            break
        except NotExactError as refusal:
            if "`reset=False`" in refusal.advice:
                assert "reset" not in keywords
                behind = inspect.getclosurevars(agent).nonlocals["agent"] if inspect.isfunction(agent) else agent
                keywords["reset"] = has_memory and behind.reset
            elif f"`limit={OWN_LIMIT}`" in refusal.advice:
                assert "limit" not in keywords
                keywords["limit"] = OWN_LIMIT
            else:
                assert has_memory
                assert score is evaluate
                assert "simulate" in refusal.advice
                score = partial(simulate, episodes=100)
    if score is evaluate:
        assert abs(result.expected_return - truth) < 1e-9
    else:
        low, high = result.interval
        assert low - 0.05 < truth / result.best_return - 1 < high + 0.05
    assert pickle.dumps(getattr(agent, "learned", None)) == before
