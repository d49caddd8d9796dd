"""What a policy is scored on: a game, its observations, its starts and its time limit."""

from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np

from rodeo_env.checks import flag, whole_number
from rodeo_env.exact.chain import Chain
from rodeo_env.exact.policies import action_chances
from rodeo_env.game import Game, game_of, is_level_set
from rodeo_env.observations import Observer, make_observer
from rodeo_env.starts import Starts

# Wrappers that change neither what a policy sees nor what its actions do.
TRANSPARENT = frozenset(
    {
        *("OrderEnforcing", "PassiveEnvChecker", "TimeLimit", "Autoreset", "Monitor"),
        *("RecordEpisodeStatistics", "RecordVideo", "RenderCollection", "HumanRendering", "RegretWrapper"),
        *("DictInfoToList", "VecMonitor", "VecCheckNan", "VecVideoRecorder"),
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
        game = game_of(base)
        observer = getattr(base, "observer", None) or make_observer(game, "cells")
        starts = (getattr(base, "starts", None) or Starts(game, random=False)).choose(_as_options(game, start))
        return cls(observer, starts, own_limit if limit is FROM_ENV else checked_limit(limit))

    def chain(self, policy: Any, deterministic: bool) -> Chain:
        chances = action_chances(policy, self.observer, flag("deterministic", deterministic))
        return Chain.explore(self.game, chances, self.starts)


def checked_limit(limit: Any) -> int | None:
    return None if limit is None or limit == np.inf else whole_number("limit", limit, 1)


def unwrap(env: Any, rewards_matter: bool = False) -> tuple[Any, int | None]:
    """The bare env and its time limit. Whatever would make the figures wrong is refused."""
    if isinstance(env, gym.Wrapper | gym.vector.VectorWrapper) or hasattr(env, "venv"):
        _require_transparent(env, rewards_matter)
        base, limit = unwrap(env.venv if hasattr(env, "venv") else env.env, rewards_matter)
        own = env._max_episode_steps if isinstance(env, gym.wrappers.TimeLimit) else None
        return base, min(filter(None, (own, limit)), default=None)
    if hasattr(env, "envs"):
        members = [unwrap(member, rewards_matter) for member in env.envs]
        if len({(_identity(base), limit) for base, limit in members}) > 1:
            raise ValueError("this vector env's members differ in their game, start or time limit; pass one of them")
        return members[0]
    base = getattr(env, "vector_env", env)
    return base, getattr(base, "max_episode_steps", None)


def _identity(base: Any) -> tuple[Any, ...]:
    if is_level_set(base):
        return base.levels, base.recipe
    return game_of(base), base.starts.random


def _require_transparent(wrapper: Any, rewards_matter: bool) -> None:
    name = type(wrapper).__name__
    if isinstance(wrapper, gym.RewardWrapper | gym.vector.VectorRewardWrapper) or name == "NormalizeReward":
        if rewards_matter:
            raise ValueError(f"this learner steps its own copy of the game, so the wrapper {name} would do nothing")
    elif name not in TRANSPARENT:
        raise ValueError(
            f"the wrapper {name} may change observations, actions or masks, so the score would not be exact; "
            "pass the env without it, and a policy function that does the wrapper's work"
        )


def _as_options(game: Game, start: Any) -> dict[str, Any] | None:
    if start is None or isinstance(start, dict):
        return start
    try:
        bull, robot = game.decode(int(start)) if isinstance(start, int | np.integer) else start
    except (TypeError, ValueError):
        raise ValueError(f"start must be (bull, robot), reset options or a state number, not {start!r}") from None
    return {"bull": bull, "robot": robot}
