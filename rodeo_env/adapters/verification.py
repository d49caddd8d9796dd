"""Check a chain against plain play, and refuse an env or a policy of which no chain is true."""

from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from rodeo_env.adapters.actor import Actor
from rodeo_env.adapters.asking import SAME, Asker
from rodeo_env.adapters.batches import are_same, brief
from rodeo_env.adapters.generators import Generator, drawn_by
from rodeo_env.adapters.play import play
from rodeo_env.adapters.probe import CHANGES_GAME, Probe
from rodeo_env.evaluation import SHORTEST_LIMIT, Chain, Episode
from rodeo_env.utils import NotExactError

USUAL_STEPS = 200
LONGEST_EPISODE = 1000
MEMBERS_COMPARED = 4  # of a vector env, whose observations are compared with the probe's
# A draw with a chance of 1% that changes the action only half the time escapes so many calls once in 1,100.
CALLS = 1400


class Step(NamedTuple):
    """One round of plain play."""

    state: int
    rounds_done: int
    answer: Any
    action: Any = None  # as the env was given it
    bare_action: int = -1


def play_and_check_env(
    actor: Actor, probe: Probe, episodes: list[tuple[np.ndarray, Any]], compares: bool = True
) -> list[Step]:
    """Play from each of these starts with its luck for the bull, and require that the env does what its probes show."""
    env, steps, sights = probe.env, list[Step](), list[Any]()
    for starts, luck in episodes:
        probe.steer(luck)
        for _ in range(1 if luck else USUAL_STEPS):
            probe.aim(probe.rng.choice(starts, env.width))
            for done, (answers, action, observation) in enumerate(islice(play(env, actor), LONGEST_EPISODE)):
                probe.require_begun()
                probe.require_plain_rounds()
                actions = env.members(env.reader.space, action)
                playing = [(at, each) for at, each in enumerate(env.episodes) if len(each.steps) > done]
                for at, each in playing:
                    steps.append(Step(each.state_before(done), done, answers[at], actions[at], each.steps[done].action))
                if compares and not env.is_bare:
                    shown, masks = probe.members(observation), env.masks() if actor.wants_masks else [None] * env.width
                    onward = env.positions()
                    going_on = [at for at, each in playing[:MEMBERS_COMPARED] if not each.is_over]
                    sights += [(onward[at][1], shown[at], masks[at]) for at in going_on]
            if len(steps) >= USUAL_STEPS:
                break
    probe.steer()
    if env.changes_actions:
        _require_same_moves(probe, steps)
    if sights:
        _require_same_sights(probe, sights, actor.wants_masks)
    return steps


def _require_same_moves(probe: Probe, steps: list[Step]) -> None:
    probed = probe.step(np.array([step.state for step in steps]), [step.action for step in steps])[0]
    for step, bare in zip(steps, probed, strict=True):
        if bare != step.bare_action:
            where = "with the bull on {} and the robot on {}".format(*probe.game.decode(step.state))
            probe.refuse(f"{CHANGES_GAME}: {where}, one action does not always become the same move")


def _require_same_sights(probe: Probe, sights: list[Any], with_masks: bool) -> None:
    """Each sight is a state, with the observation and the masks that play showed there."""
    states, observations, masks = zip(*sights, strict=True)
    probed_observations, probed_masks = probe.show(np.array(states), with_masks)
    for live, probed in zip(observations + masks, probed_observations + probed_masks, strict=True):
        if not are_same(live, probed):
            probe.refuse(f"has memory, or adds noise: it showed one position as {brief(live)} and as {brief(probed)}")


def require_like_members(probe: Probe) -> None:
    start, size = np.array([probe.game.start]), probe.env.wrapped.size
    first, again = (probe.members(probe.begin(start), size) for _ in range(2))
    if are_same(first, again) and not all(are_same(first[0], other) for other in first):
        raise NotExactError(
            "this vector env's members show one position in different ways, as when each has its own normaliser",
            "pass one member, such as `env.envs[0]`",
        )


def sample_play(chain: Chain, actor: Actor, probe: Probe, share: float) -> list[Step]:
    """Usual episodes, and long ones: from the start, and from where the chain lingers, with a bull that stays free."""
    episodes: list[tuple[np.ndarray, Any]] = [(chain.starts, None)]
    is_trusted = actor.policy.is_trusted
    if not is_trusted or not probe.env.is_bare:
        lasting = chain.lasting_luck()
        roaming, circling = partial(lasting, probe.rng.random), partial(lasting, lambda: 0.0)
        bounded = chain if chain.limit else replace(chain, limit=SHORTEST_LIMIT)
        episodes += [(chain.starts, roaming), (chain.starts, circling)]
        if chain.by_round is None:  # otherwise a state has no move in the first round
            episodes += [(state, roaming) for state in bounded.endings().lingering[:, None]]
    steps = play_and_check_env(actor, probe, episodes)
    if not is_trusted and chain.by_round is None and (count := int(share * CALLS) - len(steps) // actor.width) > 0:
        # These calls reach states that play seldom does, where a short cut may yet have gone wrong.
        states = probe.rng.choice(chain.states(), count)
        answers = Asker(actor, probe).answers(states)
        steps += [Step(state, 0, answer) for state, answer in zip(states.tolist(), answers, strict=True)]
    return steps


def first_misstep(chain: Chain, probe: Probe, steps: list[Step]) -> int | None:
    states, done, answers, *_ = zip(*steps, strict=True)
    return first_difference(chain, probe, np.array(states), probe.reader.joined([answers]), done)


def first_difference(chain: Chain, probe: Probe, states: np.ndarray, answers: Any, done: Any = 0) -> int | None:
    """A state in which the policy's answer is not the chain's move."""
    played = probe.bare_answers(states, answers)
    odd = np.abs(chain.moves_at(states, np.array(done)) - chain.moves_of(states, played)).max(axis=1) > SAME
    return int(states[odd.argmax()]) if odd.any() else None


def first_surprise(chain: Chain, episode: Episode | None) -> int | None:
    """A state in which an episode made a move that the chain never does. Memory may fade after the first calls."""
    if not episode or episode.game != chain.game or not episode.steps:
        return None
    states = np.array(episode.states())
    made = chain.moves_of(states, np.array([step.action for step in episode.steps]))
    odd = (chain.moves_at(states, np.array(episode.times)) * made).sum(axis=1) == 0
    return int(states[odd.argmax()]) if odd.any() else None


def first_draw(asker: Asker, states: np.ndarray, suspects: list[Generator]) -> int | None:
    """A state in which the policy draws from a generator that has moved. An env that does so is refused."""
    require_env_draws_nothing(asker.probe, states[:USUAL_STEPS], suspects)
    for state in states[:, None]:
        if not suspects:  # another thread moved them
            break
        if drawn_by(partial(asker.answers, state, asker.actor.env.limit), suspects):
            return int(state[0])
    return None


def require_env_draws_nothing(probe: Probe, states: np.ndarray, suspects: list[Generator]) -> None:
    actions = probe.random_actions(len(states))

    def first_and_later_steps() -> None:
        probe.step(states, actions)
        probe.begin(states[:1])
        for action in actions:
            if probe.env.step(probe.env.for_all([action]))[2]:
                probe.begin(states[:1])

    if not probe.env.is_bare and drawn_by(first_and_later_steps, suspects):
        probe.refuse(f"draws random numbers of its own, which {CHANGES_GAME} or what is seen of it")


def named(probe: Probe, state: int) -> str:
    return f"the observation {brief(probe.show(np.array([state]))[0][0])}"
