"""Tests of a policy, which compare its moves in plain play and in repeated queries with those of its chain.

A policy that has memory or samples has no true chain, and these tests are how that is found out. Such a test can only
look for a mismatch, so a policy that is seen to draw random numbers is asked many more times.

The tests reset and step the env, and call the agent's `reset` if the user asked for that. The terms are defined in the
docstrings of `checking`, `calling` and `reading`.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from rodeo_env.adapters.calling.actor import Actor, QueryMode
from rodeo_env.adapters.calling.batch_detection import PROBABILITY_TOLERANCE, one_state_mode
from rodeo_env.adapters.calling.policies import ByObservation, ByState
from rodeo_env.adapters.calling.queries import ask
from rodeo_env.adapters.checking.env_checks import (
    USUAL_STEPS,
    Step,
    play_checked,
    require_like_members,
    require_no_draws,
)
from rodeo_env.adapters.checking.refusals import mismatch_error
from rodeo_env.adapters.inspection.generators import DrawWatcher
from rodeo_env.adapters.protocol import Observation
from rodeo_env.adapters.reading.probe import CHANGES_GAME, Probe
from rodeo_env.core import Game
from rodeo_env.evaluation import SHORTEST_LIMIT, Chain
from rodeo_env.solver import Progress
from rodeo_env.utils import NotExactError

OPENING_ROUNDS = 10  # the length of an episode in the opening
OPENINGS_IF_DRAWING = 50  # the number of such episodes, for a policy that draws random numbers
# The calls that check any untrusted policy. A draw with a chance of 1% that changes the action only half the time
# goes unseen in all of these calls in one check out of 1,100.
CALLS = 1400
# The further calls for a policy that is seen to draw. A draw that changes the action once in 10,000 calls goes unseen
# in all of these calls in one check out of 22,000.
CALLS_IF_DRAWING = 100_000
CALLS_FOR_RARE_STATES = 30_000  # yet more calls for such a policy, spread evenly over the states that it can reach
CALLS_AT_ONCE = 2000  # between reports of progress
CALLS_PER_RESET = 50  # for an agent that has a `reset`
LEVELS_PLAYED = 8  # of a set of levels, only this many, the first, are checked by plain play


class Opening(NamedTuple):
    """The first rounds that a policy played, before its chain was built.

    Attributes:
        game: The game that they were played on.
        steps: The rounds. There are none if the policy needs no checking.
        watcher: A watcher, made before those rounds, of every generator that the policy or the env could draw from.
    """

    game: Game
    steps: list[Step]
    watcher: DrawWatcher

    @property
    def states(self) -> np.ndarray:
        """The state before each of the steps."""
        return np.array([step.state for step in self.steps], np.int64)


def play_opening(actor: Actor, probe: Probe) -> Opening:
    """Play a few rounds and ask about their states again, so that a policy which samples is refused after few calls.

    A trusted policy is played but not asked again. One that is read by state number on a bare env is not even played.

    Raises:
        NotExactError: The policy or the env has already shown that it does not depend on the present state alone.
    """
    if _needs_no_checks(actor):
        return Opening(probe.game, [], DrawWatcher([]))
    require_like_members(probe)
    opening = Opening(probe.game, [], DrawWatcher(probe.generators(actor.agent)))
    if "state" in actor.policy.names:
        _, memory = actor.act(probe.reset_to(probe.starts[:1]), None)
        if memory is not None:
            raise NotExactError("the policy has memory, since its `predict` returns a state")
    for _ in range(OPENINGS_IF_DRAWING):
        steps = play_checked(actor, probe, probe.starts, most_rounds=OPENING_ROUNDS)
        opening.steps.extend(steps)
        if actor.policy.is_trusted:
            break
        states, rounds_done, played_moves = _played_moves(probe, steps)
        # These states share batches otherwise than they did in play, which exposes a policy that reads other rows.
        queried_moves = _queried_moves(replace(actor, is_rowwise=True), probe, states, rounds_done)
        mismatch = _first_mismatch(states, played_moves, queried_moves)
        if mismatch is not None:
            raise mismatch_error(actor, probe, mismatch, opening.watcher, opening.steps)
        if not opening.watcher.drawn_from():
            break
    return opening


def find_mismatch(
    chain: Chain, actor: Actor, probe: Probe, opening: Opening, level_index: int = 0, progress: Progress | None = None
) -> int | None:
    """Test a chain, and return a state in which the policy does not make the chain's move, or None if none is found.

    The levels of a set share the budget of calls. `level_index` is the place of the chain's game in its set, of which
    only the first `LEVELS_PLAYED` are played. A policy that is read by state number on a bare env is not tested.

    Raises:
        NotExactError: The env's wrappers fail a check, or the policy's answers depend on the dtype of its masks.
    """
    if _needs_no_checks(actor):
        return None
    level_set = actor.env.wrapped.setup.level_set
    n_levels = len(level_set.numbers) if level_set else 1
    is_played = level_index < LEVELS_PLAYED

    if is_played:
        if chain.limit:
            chain.endings(progress)  # cached now, since the checks would compute them without reporting progress
        n_calls = CALLS // min(n_levels, LEVELS_PLAYED)
        mismatch = _mismatch_in_play(chain, actor, probe, opening, n_calls)
        if mismatch is not None:
            return mismatch
        if "action_mask" in actor.policy.names:
            _require_same_play_on_booleans(chain, actor, probe)

    if not opening.watcher.drawn_from():
        return None
    if is_played:
        states = probe.rng.permutation(chain.states())
        require_no_draws(probe, states, [step.action for step in opening.steps])
    if actor.policy.is_trusted:
        return None
    return _mismatch_in_many_queries(chain, actor, probe, 1 / n_levels, progress)


def _needs_no_checks(actor: Actor) -> bool:
    """Return whether the policy is read by state number and the env is bare, so that no user's code needs testing."""
    return isinstance(actor.policy, ByState) and actor.env.is_bare


def _mismatch_in_play(chain: Chain, actor: Actor, probe: Probe, opening: Opening, n_calls: int) -> int | None:
    """Play episodes, and return a state in which the policy's move is not the chain's, or None if none is found.

    Long episodes are played too, unless the policy is trusted and the env is bare. A policy that is neither trusted
    nor timed is then queried with what is left of `n_calls`, or at least `CALLS` times if the actor has a `reset`.

    Raises:
        NotExactError: The env's wrappers fail a check, or seed the base env.
    """
    env = actor.env
    generators_before = [base.np_random for base in env.wrapped.bases]
    steps = play_checked(actor, probe, chain.starts, fewest_steps=USUAL_STEPS)
    if not actor.policy.is_trusted or not env.is_bare:
        steps += _play_long_episodes(chain, actor, probe)
    for base, generator in zip(env.wrapped.bases, generators_before, strict=True):
        if base.np_random is not generator:
            probe.refuse(f"{CHANGES_GAME}: it reseeds the env's random generator")

    if opening.game == chain.game:
        steps = opening.steps + steps  # memory may fade after the first calls
    states, rounds_done, played_moves = _played_moves(probe, steps)
    mismatch = _first_mismatch(states, played_moves, chain.moves_at(states, rounds_done))
    if mismatch is not None:
        return mismatch

    calls_left = n_calls - len(steps) // actor.width
    if actor.reset:
        calls_left = max(calls_left, CALLS)
    if calls_left <= 0 or actor.policy.is_trusted or chain.by_round is not None:
        return None
    # These calls reach states that play seldom does, where a fast query mode may yet have gone wrong.
    return _mismatch_in_queries(chain, actor, probe, probe.rng.choice(chain.states(), calls_left))


def _play_long_episodes(chain: Chain, actor: Actor, probe: Probe) -> list[Step]:
    """Play against a bull that stays free if it can, and return the steps.

    Episodes begin at the chain's starts and, unless the policy is timed, at the *lingering* states: the few in which
    an episode is likeliest to be in its last round before the time limit.
    """
    lasting_draws = chain.lasting_draws()

    def keep_bull_free(draw: Callable[[], float], bull: int, robot: int, action: int) -> float:
        if max(bull, robot) >= chain.game.n_cells:  # a member that has finished, and gone on to a larger level
            return draw()
        return lasting_draws(bull, robot, action, draw())

    roaming = partial(keep_bull_free, probe.rng.random)  # the bull picks at random among the moves that keep it free
    circling = partial(keep_bull_free, lambda: 0.0)  # it always picks the same, so that states come round again
    steps = play_checked(actor, probe, chain.starts, luck=roaming)
    steps += play_checked(actor, probe, chain.starts, luck=circling)
    if chain.by_round is None:  # not timed; a timed chain has no first-round move for a lingering state
        limited_chain = chain if chain.limit else replace(chain, limit=SHORTEST_LIMIT)
        for state in limited_chain.endings().lingering:
            steps += play_checked(actor, probe, np.array([state]), luck=roaming)
    return steps


def _mismatch_in_many_queries(
    chain: Chain, actor: Actor, probe: Probe, share: float, progress: Progress | None
) -> int | None:
    """Query a policy that is seen to draw, and return a state in which its move is not the chain's, or None.

    The policy is asked about the states that play meets, as often as play meets them, and then, unless it is timed,
    about every state of the chain. `share` is the fraction of the budget of calls that this chain gets.
    """
    states, rounds_done = chain.sample_visits(round(share * CALLS_IF_DRAWING), probe.rng)
    if chain.by_round is None:  # the policy is not timed
        all_states = chain.states()
        n_calls = max(len(all_states), round(share * CALLS_FOR_RARE_STATES))
        states = np.append(probe.rng.permutation(states), np.resize(all_states, n_calls))
        rounds_done = np.zeros_like(states)
    for first in range(0, len(states), CALLS_AT_ONCE):
        chunk = slice(first, first + CALLS_AT_ONCE)
        mismatch = _mismatch_in_queries(chain, actor, probe, states[chunk], rounds_done[chunk])
        if mismatch is not None:
            return mismatch
        if progress:
            progress(f"the policy draws; {first:,} of {len(states):,} calls agree", 0)
    return None


def _mismatch_in_queries(
    chain: Chain, actor: Actor, probe: Probe, states: np.ndarray, rounds_done: np.ndarray | None = None
) -> int | None:
    """Ask about these states, never in large batches, and return the first whose move is not the chain's, if any.

    `rounds_done` is the time at which to ask about each state, by default 0. If the actor has a `reset`, the env and
    the agent are reset before every `CALLS_PER_RESET` states.
    """
    if rounds_done is None:
        rounds_done = np.zeros_like(states)
    if actor.query_mode is QueryMode.BATCHES:
        actor = replace(actor, query_mode=one_state_mode(actor))

    def mismatch_in(chunk: slice) -> int | None:
        queried_moves = _queried_moves(actor, probe, states[chunk], rounds_done[chunk])
        chain_moves = chain.moves_at(states[chunk], rounds_done[chunk])
        return _first_mismatch(states[chunk], queried_moves, chain_moves)

    if not actor.reset:
        return mismatch_in(slice(None))
    # A reset may choose how the whole episode is played, so these calls are spread over many resets.
    for first in range(0, len(states), CALLS_PER_RESET):
        probe.reset_to(probe.starts[:1])
        actor.reset()
        mismatch = mismatch_in(slice(first, first + CALLS_PER_RESET))
        if mismatch is not None:
            return mismatch
    return None


def _require_same_play_on_booleans(chain: Chain, actor: Actor, probe: Probe) -> None:
    """Refuse a policy that takes `action_mask`, and answers differently when its 0s and 1s are made booleans.

    `~mask` and `q[mask]` run on the integers of `info` too, but then mean something else than on booleans.
    """
    policy = actor.policy
    assert isinstance(policy, ByObservation)

    def on_booleans(observation: Observation, action_mask: np.ndarray, **keywords: object) -> object:
        return policy.function(observation, action_mask=action_mask.astype(bool), **keywords)

    boolean_actor = replace(actor, policy=replace(policy, function=on_booleans))
    try:
        states, rounds_done = chain.sample_visits(USUAL_STEPS, probe.rng)
        mismatch = _mismatch_in_queries(chain, boolean_actor, probe, states, rounds_done)
    except Exception:  # it takes no booleans
        return
    if mismatch is not None:
        raise NotExactError(
            'the policy answers differently for the 0s and 1s of `info["action_mask"]` and for booleans',
            "name its parameter `action_masks` if it is written for booleans",
        )


def _played_moves(probe: Probe, steps: list[Step]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the states of these steps, the rounds done before each, and the probability that each gave each move."""
    states = np.array([step.state for step in steps])
    rounds_done = np.array([step.rounds_done for step in steps])
    answers = probe.reader.joined([[step.answer for step in steps]])
    return states, rounds_done, probe.moves(states, answers)


def _queried_moves(actor: Actor, probe: Probe, states: np.ndarray, rounds_done: np.ndarray) -> np.ndarray:
    """Ask the policy about each state at its time in `rounds_done`, and return the probability of each move."""
    limit = actor.env.limit
    if not actor.policy.is_timed or limit is None:
        return probe.moves(states, ask(actor, probe, states))
    # A query has one value of `rounds_left`, so the states are grouped by time, and then put back in their order.
    parts = []
    for rounds in np.unique(rounds_done).tolist():
        group = states[rounds_done == rounds]
        answers = ask(actor, probe, group, limit - rounds)
        parts.append(probe.moves(group, answers))
    order_asked = np.argsort(rounds_done, kind="stable")
    return np.concatenate(parts)[np.argsort(order_asked)]  # the argsort of a permutation is its inverse


def _first_mismatch(states: np.ndarray, moves: np.ndarray, other_moves: np.ndarray) -> int | None:
    """Return the first state for which two tables of move probabilities differ, or None if they agree."""
    differs = np.abs(moves - other_moves).max(axis=1) > PROBABILITY_TOLERANCE
    return int(states[differs.argmax()]) if differs.any() else None
