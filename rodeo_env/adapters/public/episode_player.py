"""Any policy as a player of one episode at a time, for whatever shows its play."""

from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import replace

import numpy as np

from rodeo_env.adapters.calling.actor_setup import adapt_for_episodes
from rodeo_env.adapters.calling.play import play
from rodeo_env.adapters.calling.policies import agent_of, read_policy
from rodeo_env.adapters.calling.queries import ask
from rodeo_env.adapters.checking.verification import play_opening
from rodeo_env.adapters.protocol import CallOptions, EnvLike, PolicyLike
from rodeo_env.adapters.reading.borrowed_env import borrowed
from rodeo_env.adapters.reading.probe import probing
from rodeo_env.adapters.reading.wrapped_env import WrappedEnv
from rodeo_env.adapters.saved_policy import SavedPolicy
from rodeo_env.core import game_of
from rodeo_env.envs import Round
from rodeo_env.evaluation import as_probabilities
from rodeo_env.utils import NotExactError


class Player:
    """It keeps the env for good, and starts each episode at the corral's own start."""

    def __init__(
        self, env: EnvLike, policy: PolicyLike, limit: int, seed: int = 0, calling: CallOptions | None = None
    ) -> None:
        self.game, self._borrowing, self._rounds = game_of(env), ExitStack(), iter(list[Round]())
        wrapped, starts = WrappedEnv(env), np.array([self.game.start])
        with borrowed(wrapped, limit) as lent:
            # Unless the policy needs it, whoever shows the episode decides when it has gone on too long.
            self._limit = limit if read_policy(agent_of(policy), lent, True).is_timed else None
        lent = self._borrowing.enter_context(borrowed(wrapped, self._limit, policy, starts))
        self._actor, _ = adapt_for_episodes(lent, policy, calling or CallOptions(), seed)
        self._can_be_asked = False  # about other states, without disturbing its episode
        if not self._actor.reset:
            with suppress(NotExactError), probing(lent) as probe:
                play_opening(replace(self._actor, rng=np.random.default_rng(0)), probe)
                self._can_be_asked = True

    def begin(self, seed: int) -> None:
        self._rounds = self._play(seed)

    def next_round(self) -> Round | None:
        """None once the env has ended the episode."""
        return next(self._rounds, None)

    def preview(self, states: np.ndarray, rounds_done: int) -> np.ndarray | None:
        """The probability of each action in other states, or None for an agent that has memory or samples.

        A state that a policy file does not cover has a row of zeros.
        """
        if isinstance(self._actor.agent, SavedPolicy):
            return self._actor.agent.probabilities(states)
        if not self._can_be_asked:
            return None
        live, rounds_left = self._actor, self._limit and max(1, self._limit - rounds_done)
        with (
            suppress(NotExactError),
            borrowed(live.env.wrapped, self._limit, live.agent) as lent,
            probing(lent) as probe,
        ):
            answers = ask(replace(live, env=lent), probe, states, rounds_left)
            return as_probabilities(probe.bare_answers(states, answers), self.game.n_actions)
        return None

    def _play(self, seed: int) -> Iterator[Round]:
        env, shown = self._actor.env, 0
        for _ in play(self._actor, seed):
            yield from env.episodes[0].steps[shown:]
            shown = len(env.episodes[0].steps)
            if env.episodes[0].is_over:
                return
