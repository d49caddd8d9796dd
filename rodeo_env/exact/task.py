"""What a policy is scored on: a game, its observations, its starts and its time limit."""

from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np

from rodeo_env.checks import flag, whole_number
from rodeo_env.exact.chain import Chain
from rodeo_env.exact.policies import action_chances
from rodeo_env.game import Game, game_of
from rodeo_env.observations import Observer, make_observer

# Wrappers that change neither what a policy sees nor what its actions do.
TRANSPARENT = frozenset(
    {
        *("OrderEnforcing", "PassiveEnvChecker", "TimeLimit", "Autoreset", "Monitor", "ActionMasker"),
        *("RecordEpisodeStatistics", "RecordVideo", "RenderCollection", "HumanRendering", "RegretWrapper"),
        *("NormalizeReward", "DictInfoToList", "VecMonitor", "VecCheckNan", "VecVideoRecorder"),
    }
)


class _FromEnv:
    def __repr__(self) -> str:
        return "the env's"


FROM_ENV: Any = _FromEnv()


@dataclass(frozen=True, eq=False)
class Task:
    observer: Observer
    starts: np.ndarray
    limit: int | None

    @property
    def game(self) -> Game:
        return self.observer.game

    @classmethod
    def of(cls, env: Any, start: Any = None, limit: Any = FROM_ENV) -> "Task":
        """The task of a `Game`, an env or a vector env, with the caller's start and limit if given."""
        base, own_limit = unwrap(env)
        if hasattr(base, "levels"):
            raise ValueError("this needs one game, not a set of levels; `env.unwrapped.game_at(level)` gives one")
        game = game_of(base)
        observer = getattr(base, "observer", None) or make_observer(game, "cells")
        starts = base.starts.states if hasattr(base, "starts") else np.array([game.start])
        if start is not None:
            starts = np.array([_start_state(game, start)])
        return cls(observer, starts, own_limit if limit is FROM_ENV else checked_limit(limit))

    def chain(self, policy: Any, deterministic: bool) -> Chain:
        chances = action_chances(policy, self.observer, flag("deterministic", deterministic))
        return Chain.explore(self.game, chances, self.starts)


def checked_limit(limit: Any) -> int | None:
    return None if limit is None or limit == np.inf else whole_number("limit", limit, 1)


def unwrap(env: Any) -> tuple[Any, int | None]:
    """The bare env and its time limit. A wrapper that would make the figures wrong is refused."""
    limits: list[int | None] = []
    while True:
        if isinstance(env, gym.wrappers.TimeLimit):
            limits.append(env._max_episode_steps)
        if isinstance(env, gym.Wrapper | gym.vector.VectorWrapper) or hasattr(env, "venv"):
            _require_transparent(env)
            env = env.venv if hasattr(env, "venv") else env.env
        elif hasattr(env, "vector_env"):
            env = env.vector_env
        elif hasattr(env, "envs"):
            env = env.envs[0]
        else:
            limits.append(getattr(env, "max_episode_steps", None))
            return env, min(filter(None, limits), default=None)


def _require_transparent(wrapper: Any) -> None:
    only_rewards = isinstance(wrapper, gym.RewardWrapper | gym.vector.VectorRewardWrapper)
    if not only_rewards and type(wrapper).__name__ not in TRANSPARENT:
        raise ValueError(
            f"the wrapper {type(wrapper).__name__} may change observations or actions, so the score would "
            "not be exact; pass the env without it, and a policy function that does the wrapper's work"
        )


def _start_state(game: Game, start: Any) -> int:
    if isinstance(start, dict) and set(start) <= {"bull", "robot"}:
        start = start.get("bull", game.corral.bull), start.get("robot", game.corral.robot)
    elif isinstance(start, int | np.integer):
        start = game.decode(int(start))
    try:
        bull, robot = start
    except (TypeError, ValueError):
        raise ValueError(f"start must be (bull, robot), reset options or a state number, not {start!r}") from None
    game.locate_start(bull, robot)
    return game.encode(bull, robot)
