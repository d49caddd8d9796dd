"""Queries of a policy about chosen states, in each `QueryMode`.

This module carries a query out in the mode that the actor has. `batch_detection` chooses that mode.
"""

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
MOST_BATCHES_OF_A_SIZE = 4  # if more batches than this would be needed, the next size up is used


def ask(actor: Actor, probe: Probe, states: np.ndarray, rounds_left: int | None = None) -> Answers:
    """Return the policy's answer in each of these states, using the actor's query mode.

    The plain mode takes over if a faster one fails, or if the policy looks at the env. Only the plain mode keeps the
    env in the state that is being asked about, but any mode may reset it. A `ByState` policy is asked directly.
    """
    policy = actor.policy
    if isinstance(policy, ByState):
        return policy.answers(probe.game, states, rounds_left)
    if actor.query_mode is not QueryMode.PLAIN:
        reads_before = actor.env.reads
        ask_quickly = ask_in_batches if actor.query_mode is QueryMode.BATCHES else _ask_in_rows
        with suppress(Exception):  # if the fault is the policy's, it comes again below
            answers = ask_quickly(actor, policy, probe, states, rounds_left)
            if actor.env.reads == reads_before:
                return answers
    return _ask_plainly(actor, policy, probe, states, rounds_left)


def ask_in_batches(
    actor: Actor, policy: ByObservation, probe: Probe, states: np.ndarray, rounds_left: int | None
) -> Answers:
    """Return the policy's answers in these states, from batches of a few fixed sizes that are padded with repeats."""
    sizes = _batch_sizes(actor)
    parts = []
    first = 0
    while first < len(states):
        size = _next_batch_size(sizes, len(states) - first)
        batch = states[first : first + size]
        observations, masks = policy_inputs(actor, probe, np.resize(batch, size))
        answers, _ = policy.call(observations, size, masks, rounds_left)
        parts.append(answers[: len(batch)])
        first += size
    return policy.reader.joined(parts)


def policy_inputs(actor: Actor, probe: Probe, states: np.ndarray) -> tuple[Observation, np.ndarray | None]:
    """Return the batch of observations that the policy is given in these states, and the masks if it takes any.

    An env that is not bare is reset to each state, unless the policy makes its own observations.
    """
    observer_for = actor.policy.observer_for
    if observer_for:
        return observer_for(probe.game).batch(*probe.game.split(states)), None
    observations, masks = probe.observe_batch(states, actor.wants_masks)
    if actor.normalise:
        observations = actor.normalise(observations)
    return observations, masks


def as_copies(
    actor: Actor, observation: Observation, masks: np.ndarray | None
) -> tuple[Observation, np.ndarray | None]:
    """Return a batch of the env's own size in which every row is this observation, and likewise for any masks."""
    batch = stacked(actor.env.wrapped.observation_space, [observation] * actor.width)
    return batch, None if masks is None else np.array([masks] * actor.width)


def _ask_plainly(
    actor: Actor, policy: ByObservation, probe: Probe, states: np.ndarray, rounds_left: int | None
) -> Answers:
    """Reset the env to each state, and call the policy as plain play would.

    Unless states may share a batch, all of a vector env's members are put in the same one.
    """
    group_size = actor.width if actor.is_rowwise else 1
    parts = []
    for first in range(0, len(states), group_size):
        group = states[first : first + group_size]
        observation = probe.reset_to(group)
        answers, _ = actor.answer(observation, None, rounds_left, is_first=False)
        parts.append(answers[: len(group)])
    return policy.reader.joined(parts)


def _ask_in_rows(
    actor: Actor, policy: ByObservation, probe: Probe, states: np.ndarray, rounds_left: int | None
) -> Answers:
    """Call the policy once for each state. If it takes batches, each is filled with copies of one observation."""
    chunk_size = _batch_sizes(actor)[-1]
    batch_size = actor.width if actor.batched else None
    answers = []
    for first in range(0, len(states), chunk_size):
        observations, mask_rows = probe.observe_rows(states[first : first + chunk_size], actor.wants_masks)
        for observation, masks in zip(observations, mask_rows, strict=True):
            if batch_size:
                observation, masks = as_copies(actor, observation, masks)
            if actor.normalise:
                observation = actor.normalise(observation)
            repeated_answers, _ = policy.call(observation, batch_size, masks, rounds_left)
            answers.append(repeated_answers[0])
    return policy.reader.joined([answers])


def _batch_sizes(actor: Actor) -> list[int]:
    """Return the batch sizes that are small enough for this env's observations, in increasing order.

    If none is, the only size is 2.
    """
    observation_size = math.prod(actor.env.wrapped.observation_space.shape or (1,))
    sizes = [size for size in BATCH_SIZES if size * observation_size <= NUMBERS_PER_BATCH]
    return sizes or [2]


def _next_batch_size(sizes: list[int], n_states_left: int) -> int:
    for size in sizes:
        if MOST_BATCHES_OF_A_SIZE * size >= n_states_left:
            return size
    return sizes[-1]
