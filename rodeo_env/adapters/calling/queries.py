"""Ask a policy about chosen states, in its actor's way."""

import math
from contextlib import suppress

import numpy as np

from rodeo_env.adapters.calling.actor import Actor, QueryMode
from rodeo_env.adapters.calling.policies import NUMBERS_PER_BATCH, ByObservation, ByState
from rodeo_env.adapters.protocol import Observation
from rodeo_env.adapters.reading.answers import Answers
from rodeo_env.adapters.reading.batches import stacked
from rodeo_env.adapters.reading.probe import Probe

BATCH_SIZES = (32, 512, 8192)  # few, since a jitted policy compiles once for each


def ask(actor: Actor, probe: Probe, states: np.ndarray, rounds_left: int | None = None) -> Answers:
    """The plain way is taken where a quicker one fails, or where the policy looks at the env, which that leaves be."""
    policy, reads = actor.policy, actor.env.reads
    if isinstance(policy, ByState):
        return policy.answers(probe.game, states, rounds_left)
    if actor.way is not QueryMode.PLAIN:
        with suppress(Exception):  # if the fault is the policy's, it comes again below
            quickly = ask_in_batches if actor.way is QueryMode.BATCHES else _ask_in_rows
            answers = quickly(actor, policy, probe, states, rounds_left)
            if actor.env.reads == reads:
                return answers
    groups = [states[at : at + actor.width] for at in range(0, len(states), actor.width)]
    return policy.reader.joined(
        [actor.answer(probe.begin(group), None, rounds_left, False)[0][: len(group)] for group in groups]
    )


def ask_in_batches(
    actor: Actor, function: ByObservation, probe: Probe, states: np.ndarray, rounds_left: int | None
) -> Answers:
    """The batches are of a few fixed sizes, filled up with repeats."""
    sizes, parts, first = _batch_sizes(actor), [], 0
    while first < len(states):
        size = next((size for size in sizes if 4 * size >= len(states) - first), sizes[-1])
        batch, first = states[first : first + size], first + size
        observations, masks = shown_to(actor, probe, np.resize(batch, size))
        parts.append(function.call(observations, size, masks, rounds_left)[0][: len(batch)])
    return function.reader.joined(parts)


def shown_to(actor: Actor, probe: Probe, states: np.ndarray) -> tuple[Observation, np.ndarray | None]:
    """A batch of what the policy is shown in these states, and any masks that it takes."""
    if observer_for := actor.policy.observer_for:
        return observer_for(probe.game).batch(*probe.game.split(states)), None
    observations, masks = probe.batch(states, actor.wants_masks)
    return actor.normalise(observations) if actor.normalise else observations, masks


def _ask_in_rows(
    actor: Actor, function: ByObservation, probe: Probe, states: np.ndarray, rounds_left: int | None
) -> Answers:
    """A policy that takes batches gets one that is filled with the state's observation."""
    space, size, answers = actor.env.wrapped.observation_space, _batch_sizes(actor)[-1], []
    count = actor.width if actor.batched else None
    for first in range(0, len(states), size):
        for shown, masks in zip(*probe.rows(states[first : first + size], actor.wants_masks), strict=True):
            if count:
                shown, masks = stacked(space, [shown] * count), None if masks is None else np.array([masks] * count)
            if actor.normalise:
                shown = actor.normalise(shown)
            answers.append(function.call(shown, count, masks, rounds_left)[0][0])
    return function.reader.joined([answers])


def _batch_sizes(actor: Actor) -> list[int]:
    numbers = math.prod(actor.env.wrapped.observation_space.shape or (1,))
    return [size for size in BATCH_SIZES if size * numbers <= NUMBERS_PER_BATCH] or [2]
