"""Step 3 of a score: check a chain against plain play, and refuse a policy of which no chain is true."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from rodeo_env.adapters.calling.actor import Actor, QueryMode
from rodeo_env.adapters.calling.batch_detection import SAME, one_by_one
from rodeo_env.adapters.calling.policies import ByObservation, ByState
from rodeo_env.adapters.calling.queries import ask
from rodeo_env.adapters.checking import refusals
from rodeo_env.adapters.checking.env_checks import (
    USUAL_STEPS,
    Step,
    play_checked,
    require_like_members,
    require_no_draws,
)
from rodeo_env.adapters.inspection.generators import Watch
from rodeo_env.adapters.reading.probe import CHANGES_GAME, Probe
from rodeo_env.core import Game
from rodeo_env.evaluation import SHORTEST_LIMIT, Chain
from rodeo_env.solver import Progress
from rodeo_env.utils import NotExactError

OPENING_ROUNDS = 10
OPENINGS_IF_DRAWING = 50
# A draw with a chance of 1% that changes the action only half the time escapes so many calls once in 1,100.
CALLS = 1400
# One that changes it once in 10,000 calls escapes so many once in 22,000.
CALLS_IF_DRAWING = 100_000
CALLS_FOR_RARE_STATES = 30_000
CALLS_AT_ONCE = 2000
CALLS_PER_RESET = 50
LEVELS_PLAYED = 8


class Opening(NamedTuple):
    """A policy's first rounds, and a watch on all that it could draw from."""

    game: Game
    steps: list[Step]
    watch: Watch

    @property
    def states(self) -> np.ndarray:
        return np.array([step.state for step in self.steps], np.int64)


def play_opening(actor: Actor, probe: Probe) -> Opening:
    """Play a few rounds and ask about them again, so that a policy which samples is refused after few calls."""
    if _runs_no_users_code(actor):
        return Opening(probe.game, [], Watch([]))
    require_like_members(probe)
    opening = Opening(probe.game, [], Watch(probe.generators(actor.agent)))
    if "state" in actor.policy.names and actor.act(probe.begin(probe.starts[:1]), None)[1] is not None:
        raise NotExactError("the policy has memory, since its `predict` returns a state")
    for _ in range(OPENINGS_IF_DRAWING):
        steps = play_checked(actor, probe, probe.starts, most_rounds=OPENING_ROUNDS)
        opening.steps.extend(steps)
        if actor.policy.is_trusted:
            break
        states, done, moves = _moves_in(probe, steps)
        odd = _first_odd(states, moves, _moves_asked(actor, probe, states, done))
        if odd is not None:
            raise refusals.two_answers(actor, probe, odd, opening.watch, opening.steps)
        if not opening.watch.moved():
            break
    return opening


def verify(
    chain: Chain, actor: Actor, probe: Probe, opening: Opening, level: int = 0, progress: Progress | None = None
) -> int | None:
    """A state in which the policy does not make the chain's move, if one is found. Levels share the calls out."""
    if _runs_no_users_code(actor):
        return None
    level_set = actor.env.wrapped.setup.level_set
    levels, odd = len(level_set.numbers) if level_set else 1, None
    if level < LEVELS_PLAYED:
        if chain.limit:
            chain.endings(progress)  # now, since the checks would work them out with no word of progress
        odd = _first_odd_in_play(chain, actor, probe, opening, CALLS // min(levels, LEVELS_PLAYED))
        if odd is None and "action_mask" in actor.policy.names:
            _require_same_play_on_booleans(chain, actor, probe)
    if odd is None and opening.watch.moved():
        if level < LEVELS_PLAYED:
            require_no_draws(probe, probe.rng.permutation(chain.states()), [step.action for step in opening.steps])
        if not actor.policy.is_trusted:
            odd = _first_odd_draw(chain, actor, probe, 1 / levels, progress)
    return odd


def _first_odd_in_play(chain: Chain, actor: Actor, probe: Probe, opening: Opening, calls: int) -> int | None:
    """Usual episodes, and long ones: from the start, and from where the chain lingers, with a bull that stays free."""
    env, bulls_generators = actor.env, [base.np_random for base in actor.env.wrapped.bases]
    steps = play_checked(actor, probe, chain.starts, fewest_steps=USUAL_STEPS)
    if not actor.policy.is_trusted or not env.is_bare:
        lasting = chain.lasting_luck()

        def steered(draw: Callable[[], float], bull: int, robot: int, action: int) -> float:
            if max(bull, robot) >= chain.game.n_cells:  # a member that has finished, and gone on to a larger level
                return draw()
            return lasting(bull, robot, action, draw())

        roaming, circling = partial(steered, probe.rng.random), partial(steered, lambda: 0.0)
        steps += play_checked(actor, probe, chain.starts, luck=roaming)
        steps += play_checked(actor, probe, chain.starts, luck=circling)
        if chain.by_round is None:  # otherwise a state has no move in the first round
            bounded = chain if chain.limit else replace(chain, limit=SHORTEST_LIMIT)
            for state in bounded.endings().lingering[:, None]:
                steps += play_checked(actor, probe, state, luck=roaming)
    if any(base.np_random is not each for base, each in zip(env.wrapped.bases, bulls_generators, strict=True)):
        probe.refuse(f"{CHANGES_GAME}: it seeds the bull's luck")
    if opening.game == chain.game:
        steps = opening.steps + steps  # memory may fade after the first calls
    states, done, moves = _moves_in(probe, steps)
    odd, calls = _first_odd(states, moves, chain.moves_at(states, done)), calls - len(steps) // actor.width
    if actor.reset:
        calls = max(calls, CALLS)
    if odd is None and calls > 0 and not actor.policy.is_trusted and chain.by_round is None:
        # These calls reach states that play seldom does, where a quicker way may yet have gone wrong.
        return _first_odd_asked(chain, actor, probe, probe.rng.choice(chain.states(), calls))
    return odd


def _first_odd_draw(chain: Chain, actor: Actor, probe: Probe, share: float, progress: Progress | None) -> int | None:
    """For a policy that draws. Ask in the states that play meets, as often as it does, and then in every state."""
    states, done = chain.sample_visits(round(share * CALLS_IF_DRAWING), probe.rng)
    if chain.by_round is None:
        every = chain.states()
        every = np.resize(every, max(len(every), round(share * CALLS_FOR_RARE_STATES)))
        states = np.append(probe.rng.permutation(states), every)
        done = np.zeros_like(states)
    for first in range(0, len(states), CALLS_AT_ONCE):
        some = slice(first, first + CALLS_AT_ONCE)
        if (odd := _first_odd_asked(chain, actor, probe, states[some], done[some])) is not None:
            return odd
        if progress:
            progress(f"the policy draws; {first:,} of {len(states):,} calls agree", 0)
    return None


def _first_odd_asked(
    chain: Chain, actor: Actor, probe: Probe, states: np.ndarray, done: np.ndarray | None = None
) -> int | None:
    done = np.zeros_like(states) if done is None else done
    if actor.way is QueryMode.BATCHES:
        actor = replace(actor, way=one_by_one(actor))
    if not actor.reset:
        return _first_odd(states, _moves_asked(actor, probe, states, done), chain.moves_at(states, done))
    # A reset may choose how the whole episode is played, so these calls are spread over many.
    for first in range(0, len(states), CALLS_PER_RESET):
        some = slice(first, first + CALLS_PER_RESET)
        probe.begin(probe.starts[:1])
        actor.reset()
        moves = _moves_asked(actor, probe, states[some], done[some])
        odd = _first_odd(states[some], moves, chain.moves_at(states[some], done[some]))
        if odd is not None:
            return odd
    return None


def _require_same_play_on_booleans(chain: Chain, actor: Actor, probe: Probe) -> None:
    """`~mask` and `q[mask]` run on the 0s and 1s of `info` too, and then mean something else than on booleans."""
    policy = actor.policy
    assert isinstance(policy, ByObservation)

    def on_booleans(shown: object, action_mask: np.ndarray, **keywords: object) -> object:
        return policy.function(shown, action_mask=action_mask.astype(bool), **keywords)

    other = replace(actor, policy=replace(policy, function=on_booleans))
    try:
        odd = _first_odd_asked(chain, other, probe, *chain.sample_visits(USUAL_STEPS, probe.rng))
    except Exception:  # it takes no booleans
        return
    if odd is not None:
        raise NotExactError(
            'the policy answers differently for the 0s and 1s of `info["action_mask"]` and for booleans',
            "name its parameter `action_masks` if it is written for booleans",
        )


def _runs_no_users_code(actor: Actor) -> bool:
    return isinstance(actor.policy, ByState) and actor.env.is_bare


def _moves_in(probe: Probe, steps: list[Step]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The states of these steps, the rounds done before each, and the probability that each gave to each move."""
    states, done = np.array([(step.state, step.rounds_done) for step in steps]).T.copy()
    return states, done, probe.moves(states, probe.reader.joined([[step.answer for step in steps]]))


def _moves_asked(actor: Actor, probe: Probe, states: np.ndarray, done: np.ndarray) -> np.ndarray:
    limit = actor.env.limit
    if not actor.policy.is_timed or limit is None:
        return probe.moves(states, ask(actor, probe, states))
    groups = [(states[done == rounds], limit - rounds) for rounds in np.unique(done).tolist()]
    moves = np.concatenate([probe.moves(some, ask(actor, probe, some, left)) for some, left in groups])
    return moves[np.argsort(np.argsort(done, kind="stable"))]


def _first_odd(states: np.ndarray, moves: np.ndarray, others: np.ndarray) -> int | None:
    is_odd = np.abs(moves - others).max(axis=1) > SAME
    return int(states[is_odd.argmax()]) if is_odd.any() else None
