"""Play on a probed env, and refuse it if its wrappers do not do in play what its probes show."""

from collections.abc import Callable
from itertools import cycle, islice
from typing import NamedTuple

import numpy as np

from rodeo_env.adapters.calling.actor import Actor
from rodeo_env.adapters.calling.play import play
from rodeo_env.adapters.inspection.generators import Watch
from rodeo_env.adapters.protocol import EnvAction, Observation
from rodeo_env.adapters.reading.answers import Answer
from rodeo_env.adapters.reading.batches import are_same, shortened
from rodeo_env.adapters.reading.probe import CHANGES_GAME, Probe
from rodeo_env.utils import NotExactError

USUAL_STEPS = 200
LONGEST_EPISODE = 1000
MEMBERS_COMPARED = 4  # of a vector env, whose observations are compared with the probe's
TRIES = 3  # a generator must move in each before the env is blamed, since another thread may draw from it


class Step(NamedTuple):
    """One round of plain play."""

    state: int
    rounds_done: int
    answer: Answer
    action: EnvAction  # as the env was given it
    bare_action: int


class Shown(NamedTuple):
    state: int
    observation: Observation
    masks: np.ndarray | None


def play_checked(
    actor: Actor,
    probe: Probe,
    starts: np.ndarray,
    *,
    luck: Callable[[int, int, int], float] | None = None,
    fewest_steps: int = 1,
    most_rounds: int = LONGEST_EPISODE,
    checks_sights: bool = True,
) -> list[Step]:
    """Episodes from these starts, with this luck for the bull, until they have enough steps."""
    env, steps, sights = probe.env, list[Step](), list[Shown]()
    probe.steer(luck)
    while len(steps) < fewest_steps:
        probe.aim(probe.rng.choice(starts, actor.width))
        for done, (answers, action, observation) in enumerate(islice(play(actor), most_rounds)):
            probe.require_begun()
            probe.require_plain_rounds()
            actions = env.members(env.reader.space, action)
            playing = [(at, each) for at, each in enumerate(env.episodes) if len(each.steps) > done]
            for at, each in playing:
                steps.append(Step(each.state_before(done), done, answers[at], actions[at], each.steps[done].action))
            if checks_sights and not env.is_bare:
                shown, onward = probe.members(observation), env.positions()
                masks = env.masks() if actor.wants_masks else [None] * actor.width
                going_on = [at for at, each in playing[:MEMBERS_COMPARED] if not each.is_over]
                sights += [Shown(onward[at][1], shown[at], masks[at]) for at in going_on]
    probe.steer()
    if env.changes_actions:
        _require_same_moves(probe, steps)
    if sights:
        _require_same_sights(probe, sights, actor.wants_masks)
    return steps


def require_like_members(probe: Probe) -> None:
    start, size = np.array([probe.game.start]), probe.env.wrapped.size
    if size == 1 or probe.env.is_bare:
        return
    first, again = (probe.members(probe.begin(start), size) for _ in range(2))
    if are_same(first, again) and not all(are_same(first[0], other) for other in first):
        raise NotExactError(
            "this vector env's members show one position in different ways, as when each has its own normaliser",
            "pass one member, such as `env.envs[0]`",
        )


def require_no_draws(probe: Probe, states: np.ndarray, actions: list[EnvAction]) -> None:
    """Step the env from these states with these actions and no policy, and see whether a generator moves."""
    if probe.env.is_bare:
        return
    states, actions = np.resize(states, USUAL_STEPS), list(islice(cycle(actions), USUAL_STEPS))
    moved = probe.generators()
    for _ in range(TRIES):
        watch = Watch(moved)
        probe.step(states, actions)
        probe.begin(states[:1])
        for action in actions:  # some wrappers draw only after an episode's first step
            if probe.env.step(probe.env.for_all([action]))[2]:
                probe.begin(states[:1])
        if not (moved := watch.moved()):
            return
    probe.refuse(f"draws random numbers of its own, which {CHANGES_GAME} or what is seen of it")


def _require_same_moves(probe: Probe, steps: list[Step]) -> None:
    probed = probe.step(np.array([step.state for step in steps]), [step.action for step in steps])[0]
    for step, bare in zip(steps, probed, strict=True):
        if bare != step.bare_action:
            where = "with the bull on {} and the robot on {}".format(*probe.game.decode(step.state))
            probe.refuse(f"{CHANGES_GAME}: {where}, one action does not always become the same move")


def _require_same_sights(probe: Probe, sights: list[Shown], with_masks: bool) -> None:
    states, observations, masks = zip(*sights, strict=True)
    probed_observations, probed_masks = probe.show(np.array(states), with_masks)
    for live, probed in zip(observations + masks, probed_observations + probed_masks, strict=True):
        if not are_same(live, probed):
            both = f"as {shortened(live)} and as {shortened(probed)}"
            probe.refuse(f"has memory, or adds noise: it showed one position {both}")
