"""Any policy as a player of one episode at a time, for whatever shows its play."""

from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import replace

import numpy as np

from rodeo_env.adapters.calling.actor_setup import make_seeded_actor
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
    """A policy that plays an env round by round, starting each episode at the corral's own start.

    The env is borrowed for good, and is not put back as it was.
    """

    def __init__(
        self, env: EnvLike, policy: PolicyLike, limit: int, seed: int = 0, calling: CallOptions | None = None
    ) -> None:
        self.game = game_of(env)
        self._borrowing = ExitStack()
        self._rounds: Iterator[Round] = iter([])
        wrapped = WrappedEnv(env)
        starts = np.array([self.game.start])
        with borrowed(wrapped, limit) as lent:
            is_timed = read_policy(agent_of(policy), lent, CallOptions()).is_timed
        # Unless the policy needs the limit, whoever shows the episode decides when it has gone on too long.
        self._limit = limit if is_timed else None
        lent = self._borrowing.enter_context(borrowed(wrapped, self._limit, policy, starts))
        self._actor, _ = make_seeded_actor(lent, policy, calling or CallOptions(), seed)
        self._can_be_asked = False  # about other states, without disturbing its episode
        if not self._actor.reset:
            with suppress(NotExactError), probing(lent) as probe:
                play_opening(replace(self._actor, rng=np.random.default_rng(0)), probe)
                self._can_be_asked = True

    def begin(self, seed: int) -> None:
        """Start a new episode, whose rounds `next_round` then plays."""
        self._rounds = self._play(seed)

    def next_round(self) -> Round | None:
        """Play and return the episode's next round, or return None once the env has ended the episode."""
        return next(self._rounds, None)

    def preview(self, states: np.ndarray, rounds_done: int) -> np.ndarray | None:
        """Return the probability of each action in other states, or None for an agent that has memory or samples.

        The result is also None for an agent that is reset between episodes, and for an env that fails the checks.
        A state that a policy file does not cover has a row of zeros.
        """
        if isinstance(self._actor.agent, SavedPolicy):
            return self._actor.agent.probabilities(states)
        if not self._can_be_asked:
            return None
        actor = self._actor
        rounds_left = None if self._limit is None else max(1, self._limit - rounds_done)
        with (
            suppress(NotExactError),
            borrowed(actor.env.wrapped, self._limit, actor.agent) as lent,
            probing(lent) as probe,
        ):
            answers = ask(replace(actor, env=lent), probe, states, rounds_left)
            return as_probabilities(probe.bare_answers(states, answers), self.game.n_actions)
        return None

    def _play(self, seed: int) -> Iterator[Round]:
        """Yield the rounds of one episode. Under a wrapper, one step of the env may play several or none."""
        env = self._actor.env
        n_yielded = 0
        for _ in play(self._actor, seed):
            yield from env.episodes[0].steps[n_yielded:]
            n_yielded = len(env.episodes[0].steps)
            if env.episodes[0].is_over:
                return
