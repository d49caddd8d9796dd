"""Tests of an env's wrappers, which refuse the env unless it does in play just what it does when it is probed."""

from itertools import cycle, islice
from typing import NamedTuple

import numpy as np

from rodeo_env.adapters.calling.actor import Actor
from rodeo_env.adapters.calling.play import play
from rodeo_env.adapters.inspection.generators import DrawWatcher
from rodeo_env.adapters.protocol import EnvAction, Observation
from rodeo_env.adapters.reading.answers import Answer
from rodeo_env.adapters.reading.batches import are_same, shortened
from rodeo_env.adapters.reading.probe import CHANGES_GAME, Luck, Probe
from rodeo_env.utils import NotExactError

USUAL_STEPS = 200  # the number of steps that a check usually takes
LONGEST_EPISODE = 1000  # rounds, after which a check stops playing an episode
MEMBERS_COMPARED = 4  # of a vector env, whose observations are compared with the probe's
TRIES = 3  # a generator must change in every try before the env is blamed, since another thread may draw from it


class Step(NamedTuple):
    """One round of plain play, in one member of the env."""

    state: int  # before the round
    rounds_done: int  # before the round
    answer: Answer  # as the policy gave it
    action: EnvAction  # as the env was given it
    bare_action: int  # as it reached the base env


class Observed(NamedTuple):
    """The observation and the action masks that the env gave for a state, in the course of plain play."""

    state: int
    observation: Observation
    masks: np.ndarray | None


def play_checked(
    actor: Actor,
    probe: Probe,
    starts: np.ndarray,
    *,
    luck: Luck | None = None,
    fewest_steps: int = 1,
    most_rounds: int = LONGEST_EPISODE,
    checks_observations: bool = True,
) -> list[Step]:
    """Play episodes and return their steps, having checked that the wrappers behaved as they do when probed.

    Args:
        actor: The actor that plays.
        probe: A probe of the actor's env.
        starts: The states from which each episode's start is drawn.
        luck: The function that decides the bull's moves. By default they are random.
        fewest_steps: Episodes are played until there are this many steps in all.
        most_rounds: The number of rounds after which an episode is abandoned.
        checks_observations: Whether to check the observations and masks, as well as the actions and the rules.

    Raises:
        NotExactError: A wrapper changes the game, has memory or adds noise.
    """
    env = probe.env
    steps: list[Step] = []
    observed: list[Observed] = []
    probe.set_luck(luck)
    while len(steps) < fewest_steps:
        probe.pin_starts(probe.rng.choice(starts, actor.width))
        for rounds_done, (answers, action, observation) in enumerate(islice(play(actor), most_rounds)):
            probe.require_pinned_starts()
            probe.require_plain_rounds()
            actions = env.members(env.reader.space, action)
            stepped = [index for index, episode in enumerate(env.episodes) if len(episode.steps) > rounds_done]
            for index in stepped:
                episode = env.episodes[index]
                state = episode.state_before(rounds_done)
                bare_action = episode.steps[rounds_done].action
                steps.append(Step(state, rounds_done, answers[index], actions[index], bare_action))
            if checks_observations and not env.is_bare:
                observed += _observed_now(actor, probe, observation, stepped[:MEMBERS_COMPARED])
    probe.set_luck()
    if env.changes_actions:
        _require_same_bare_actions(probe, steps)
    if observed:
        _require_same_observations(probe, observed, actor.wants_masks)
    return steps


def require_like_members(probe: Probe) -> None:
    """Reset a vector env to the start, and refuse it if its members show different observations there."""
    size = probe.env.wrapped.size
    if size == 1 or probe.env.is_bare:
        return
    start = np.array([probe.game.start])
    observations = probe.member_observations(probe.reset_to(start), size)
    repeated = probe.member_observations(probe.reset_to(start), size)
    if not are_same(observations, repeated):  # the wrappers add noise, which another check reports
        return
    if not all(are_same(observations[0], observation) for observation in observations):
        raise NotExactError(
            "this vector env's members show one position in different ways, as when each has its own normaliser",
            "pass one member, such as `env.envs[0]`",
        )


def require_no_draws(probe: Probe, states: np.ndarray, actions: list[EnvAction]) -> None:
    """Refuse an env whose wrappers draw random numbers, when it is stepped from these states with these actions.

    No policy is called, so any draw must be the env's.
    """
    env = probe.env
    if env.is_bare:
        return
    states = np.resize(states, USUAL_STEPS)
    actions = list(islice(cycle(actions), USUAL_STEPS))
    suspects = probe.generators()
    for _ in range(TRIES):
        watcher = DrawWatcher(suspects)
        probe.step(states, actions)
        probe.reset_to(states[:1])
        for action in actions:  # some wrappers draw only after an episode's first step
            _, _, is_over, _, _ = env.step(env.for_all([action]))
            if is_over:
                probe.reset_to(states[:1])
        suspects = watcher.drawn_from()
        if not suspects:
            return
    probe.refuse(f"draws random numbers of its own, which {CHANGES_GAME} or what is seen of it")


def _observed_now(actor: Actor, probe: Probe, observation: Observation, members: list[int]) -> list[Observed]:
    """Return what the env has just shown for each of these members whose episode is not over."""
    env = probe.env
    observations = probe.member_observations(observation)
    states = [state for _, state in env.positions()]
    masks = env.masks() if actor.wants_masks else [None] * actor.width
    playing = [index for index in members if not env.episodes[index].is_over]
    return [Observed(states[index], observations[index], masks[index]) for index in playing]


def _require_same_bare_actions(probe: Probe, steps: list[Step]) -> None:
    """Refuse the env if an action that was played reaches the base env as another when it is tried again."""
    states = np.array([step.state for step in steps])
    probed_actions, _, _ = probe.step(states, [step.action for step in steps])
    for step, probed_action in zip(steps, probed_actions, strict=True):
        if probed_action != step.bare_action:
            bull, robot = probe.game.decode(step.state)
            where = f"with the bull on {bull} and the robot on {robot}"
            probe.refuse(f"{CHANGES_GAME}: {where}, one action does not always become the same move")


def _require_same_observations(probe: Probe, observed: list[Observed], with_masks: bool) -> None:
    """Refuse the env if it gives another observation or other masks for a state after a reset than it did in play."""
    states, observations, masks = zip(*observed, strict=True)
    probed_observations, probed_masks = probe.observe(np.array(states), with_masks)
    for in_play, probed in zip(observations + masks, probed_observations + probed_masks, strict=True):
        if not are_same(in_play, probed):
            both = f"as {shortened(in_play)} and as {shortened(probed)}"
            probe.refuse(f"has memory, or adds noise: it showed one position {both}")
