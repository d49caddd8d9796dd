"""A test that a user's own `step` shows every state as their `reset` does.

A policy is asked about the observations that `reset` gives, while in play it sees those of `step`. The two may differ
in one rare state, which sampled play would miss. So each state is *entered* once: a step is steered into it.
"""

import copy
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial

import numpy as np

from rodeo_env import rules as r
from rodeo_env.adapters.calling.actor import Actor
from rodeo_env.adapters.protocol import EnvAction, Observation
from rodeo_env.adapters.reading.batches import are_same, member, shortened
from rodeo_env.adapters.reading.probe import Probe
from rodeo_env.solver import Progress
from rodeo_env.utils.jit import compiled

MOST_NUMBERS_KEPT = 2**25  # in the observations that wait to be compared
STEPS_AT_ONCE = 2048  # between reports of progress

# One planned step: the index of its state and action, and the draw that steers the bull.
ENTRY = np.dtype([("index", np.int64), ("draw", np.float64)])


@contextmanager
def steps_compared_with_resets(actor: Actor, probe: Probe, progress: Progress | None) -> Iterator[None]:
    """Watch the probe's steps in a block, and then enter every other unfinished state that they could have led to.

    Nothing is done unless the user has written a `step` or a `reset`.

    Raises:
        NotExactError: A step and a reset show some state differently, or a step into it breaks the rules.
    """
    if not probe.env.wrapped.has_own_stepping:
        yield
        return
    comparison = _Comparison(actor, probe)
    probe.watcher = comparison
    yield
    comparison.finish(progress)
    probe.watcher = None


class _Comparison:
    """A watcher that keeps what each state looks like after a step, until the env is next reset to that state.

    Building a chain steps the env from every state, so much of the comparison needs no further call of the env.
    """

    def __init__(self, actor: Actor, probe: Probe) -> None:
        self._probe = probe
        self._env = probe.env
        self._wants_masks = actor.wants_masks
        self._is_entered = np.zeros(probe.game.n_states, bool)
        self._waiting: dict[int, Observation] = {}  # by state
        observation_size = math.prod(probe.env.wrapped.observation_space.shape or (1,))
        self._most_waiting = max(STEPS_AT_ONCE, MOST_NUMBERS_KEPT // observation_size)
        # For each step so far: its state, the action that the env was given, and the one that reached the base env.
        self._steps: list[tuple[int, EnvAction, int]] = []

    def after_reset(self, observation: Observation) -> None:
        """Refuse the env if it now shows a state otherwise than it did after a step."""
        for index, episode in enumerate(self._env.episodes):
            if episode.start not in self._waiting:
                continue
            after_step = self._waiting.pop(episode.start)
            after_reset = self._shown(observation, index)
            if not are_same(after_step, after_reset):
                bull, robot = self._probe.game.decode(episode.start)
                self._probe.refuse(
                    f"shows the position with the bull on {bull} and the robot on {robot} as {shortened(after_step)} "
                    f"after a step, but as {shortened(after_reset)} after a reset"
                )

    def after_step(self, observation: Observation, actions: Sequence[EnvAction]) -> None:
        """Record a step, and keep what it shows of any state that it is the first to enter."""
        for index, episode in enumerate(self._env.episodes):
            [played] = episode.steps
            self._steps.append((episode.start, actions[index], played.action))
            if episode.is_over or len(self._waiting) >= self._most_waiting:
                continue
            state = r.state_number(episode.game.n_cells, played.reply, played.moved)
            if not self._is_entered[state]:
                self._is_entered[state] = True
                self._waiting[state] = copy.deepcopy(self._shown(observation, index))  # an env may reuse its buffer

    def finish(self, progress: Progress | None) -> None:
        """Steer a step into each state that the steps so far could have entered and did not, and compare them all."""
        probe = self._probe
        self._compare_waiting()
        if not self._steps:
            return
        state_list, actions, bare_actions = zip(*self._steps, strict=True)
        states = np.array(state_list)
        entries = _plan_entries(probe.game.rules, states, np.array(bare_actions), self._is_entered.copy())
        for first in range(0, len(entries), STEPS_AT_ONCE):
            chunk = entries[first : first + STEPS_AT_ONCE]
            probe.set_luck(partial(_next_draw, iter(chunk["draw"].tolist())))
            probe.step(states[chunk["index"]], [actions[index] for index in chunk["index"].tolist()])
            self._compare_waiting()
            if progress:
                progress("checking the wrappers", first / probe.game.n_states)
        probe.set_luck()

    def _compare_waiting(self) -> None:
        """Reset the env to each state whose observation is still waiting."""
        for group in self._probe.groups(np.array(list(self._waiting))):
            self.after_reset(self._probe.reset_to(group))

    def _shown(self, observation: Observation, index: int) -> Observation:
        """Return one member's observation, in a pair with its masks if the policy takes them."""
        wrapped = self._env.wrapped
        if not wrapped.is_single:
            observation = member(wrapped.observation_space, observation, index)
        return (observation, self._env.masks()[index]) if self._wants_masks else observation


def _next_draw(draws: Iterator[float], bull: int, robot: int, action: int) -> float:
    """Return the next draw. The members of a vector env step in order, and any that only fill it up get 0."""
    return next(draws, 0.0)


@compiled
def _plan_entries(rules: r.Rules, states: np.ndarray, actions: np.ndarray, is_entered: np.ndarray) -> np.ndarray:
    """Return an `ENTRY` for each unfinished state that these steps can lead to, and mark it in `is_entered`.

    A state that is marked already gets none.
    """
    n_cells = len(rules.cells)
    entries = np.empty(min(len(is_entered), r.MOST_REPLIES * len(states)), ENTRY)
    n_entries = 0
    for index in range(len(states)):
        bull, robot = r.state_cells(n_cells, states[index])
        next_robot = r.robot_step(rules, bull, robot, actions[index])
        replies = r.bull_replies(rules, bull, next_robot)
        moves = r.possible(replies)
        for nth in range(r.COUNT[moves]):
            next_bull = r.nth_step(rules, bull, moves, nth)
            state = r.state_number(n_cells, next_bull, next_robot)
            if r.outcome(rules, next_bull, next_robot) == r.PLAYING and not is_entered[state]:
                is_entered[state] = True
                entries[n_entries]["index"] = index
                entries[n_entries]["draw"] = r.draw_for(replies, r.NTH[moves, nth])
                n_entries += 1
    return entries[:n_entries]
