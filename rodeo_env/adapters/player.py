"""Any policy as a player of one episode at a time, for whatever shows its play."""

from collections.abc import Iterator
from contextlib import ExitStack
from typing import Any

import numpy as np

from rodeo_env.adapters.asking import Asker
from rodeo_env.adapters.borrowed_env import borrowed
from rodeo_env.adapters.objects import copy_of
from rodeo_env.adapters.play import play
from rodeo_env.adapters.policies import Function, adapt, agent_of
from rodeo_env.adapters.probe import probing
from rodeo_env.adapters.session import Calling, Session, session
from rodeo_env.adapters.wrapped_env import WrappedEnv
from rodeo_env.core import game_of
from rodeo_env.envs import Round
from rodeo_env.evaluation import as_probabilities
from rodeo_env.utils import NotExactError


class Player:
    """It keeps the env for good, and starts each episode at the corral's own start."""

    def __init__(self, env: Any, policy: Any, limit: int, seed: int = 0, calling: Calling | None = None) -> None:
        self.game, self._seed, self._borrowing = game_of(env), seed, ExitStack()
        self._objects, self._rounds = (env, policy, calling or Calling()), iter(list[Round]())
        with borrowed(WrappedEnv(env), limit) as lent:
            # Unless the policy needs it, whoever shows the episode decides when it has gone on too long.
            self._limit = limit if adapt(agent_of(policy), lent, True).is_timed else None
        self._live = self._open(*self._objects)
        self._spare: Session | None = None

    def begin(self, seed: int) -> None:
        self._rounds = self._play(seed)

    def next_round(self) -> Round | None:
        """None once the env has ended the episode."""
        return next(self._rounds, None)

    def preview(self, states: np.ndarray, rounds_done: int) -> np.ndarray | None:
        """The probability of each action in other states, or None if that depends on the agent's memory."""
        found, policy = self._live, self._live.actor.policy
        if isinstance(policy, Function) or not found.env.is_bare:  # asking must not disturb the episode
            if self._spare is None and not found.actor.reset and (objects := copy_of(self._objects)):
                self._spare = self._open(*objects)
            if self._spare is None:
                return None
            found = self._spare
        try:
            with probing(found.env) as probe:
                if isinstance(policy, Function) and found.actor.act(probe.begin(states[:1]), None)[1] is not None:
                    return None
                answers = Asker(found.actor, probe).answers(states, self._limit and max(1, self._limit - rounds_done))
                return as_probabilities(self.game, probe.bare_answers(states, answers))
        except NotExactError:
            return None

    def _open(self, env: Any, policy: Any, calling: Calling) -> Session:
        starts = np.array([self.game.start])
        return self._borrowing.enter_context(session(WrappedEnv(env), policy, self._limit, calling, starts, self._seed))

    def _play(self, seed: int) -> Iterator[Round]:
        env, shown = self._live.env, 0
        for _ in play(env, self._live.actor, seed):
            yield from env.episodes[0].steps[shown:]
            shown = len(env.episodes[0].steps)
            if env.episodes[0].is_over:
                return
