"""The three steps from a user's policy to its Markov chain.

1. `exact_actor` borrows the env, makes an actor, and plays the opening.
2. `build_chain` asks the policy about each state that it can reach.
3. `find_mismatch`, in `verification.py`, checks the chain against plain play.

`checked_chain` takes the last two steps for one game, and `chains_of` takes all three.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from rodeo_env.adapters.calling.actor import Actor, QueryMode
from rodeo_env.adapters.calling.actor_setup import conditions_of, make_actor
from rodeo_env.adapters.calling.batch_detection import (
    fastest_query_mode,
    one_state_mode,
    require_same_answers_unbatched,
)
from rodeo_env.adapters.calling.queries import ask
from rodeo_env.adapters.checking.entering import steps_compared_with_resets
from rodeo_env.adapters.checking.refusals import mismatch_error
from rodeo_env.adapters.checking.verification import Opening, find_mismatch, play_opening
from rodeo_env.adapters.protocol import FROM_ENV, CallOptions, EnvLike, Limit, PolicyLike, Start
from rodeo_env.adapters.reading.answers import Answers
from rodeo_env.adapters.reading.borrowed_env import borrowed
from rodeo_env.adapters.reading.probe import Probe, probing
from rodeo_env.adapters.reading.wrapped_env import WrappedEnv
from rodeo_env.core import unfinished_states
from rodeo_env.evaluation import Chain, Conditions, require_room
from rodeo_env.solver import Progress
from rodeo_env.utils import NotExactError

OnAnswers = Callable[[np.ndarray, Answers], None]  # takes some states, and the policy's answers in them


def chains_of(
    env: EnvLike, policy: PolicyLike, start: Start, limit: Limit, options: CallOptions, progress: Progress | None = None
) -> tuple[dict[int | None, Chain], Conditions]:
    """Build and check a policy's chain on each game that an env plays. The arguments are as for `evaluate`.

    Returns:
        The chains by level number, or under the key None for an env of one game; and a description of what was scored.
    """
    with exact_actor(env, policy, start, limit, options) as (actor, opening):
        wrapped = actor.env.wrapped
        level_set = wrapped.setup.level_set
        levels: list[int | None] = [*level_set.finite_numbers()] if level_set else [None]
        chain_progress = None if level_set else progress  # a set reports its progress by the level
        chains = {}
        for level_index, level in enumerate(levels):
            with probing(actor.env, level, any_start=start is not None) as probe:
                if limit is FROM_ENV:
                    wrapped.require_fair_limit(probe.game, probe.starts, progress)
                chains[level] = checked_chain(actor, probe, opening, level_index, progress=chain_progress)
            if progress and level_set:
                progress(_with_advice(f"level {level_index + 1:,} of {len(levels):,}", actor), 0)
        is_stochastic = any(chain.is_stochastic for chain in chains.values())
        return chains, conditions_of(actor, is_stochastic)


@contextmanager
def exact_actor(
    env: EnvLike, policy: PolicyLike, start: Start, limit: Limit, options: CallOptions
) -> Iterator[tuple[Actor, Opening]]:
    """Borrow an env, and yield an actor that is ready to be scored exactly, with the opening that it has played.

    The actor has the fastest query mode that is safe for it. The env is restored when the `with` block ends.
    """
    wrapped = WrappedEnv(env)
    if wrapped.is_remote:
        raise NotExactError(
            f"the members of {type(wrapped.outer[-1]).__name__} are in other processes, where they cannot be probed",
            f"pass one such member, made in this process, or else {NotExactError.SIMULATE}",
            "pass one such member, made in this process",
        )
    starts = wrapped.chosen_starts(start)
    require_room(wrapped.setup.observer.game)
    with borrowed(wrapped, wrapped.chosen_limit(limit), policy, starts) as borrowed_env:
        actor = make_actor(borrowed_env, policy, options)
        with probing(borrowed_env, any_start=start is not None) as probe:
            opening = play_opening(actor, probe)
            if borrowed_env.reads:  # the policy looks at the env, which must then stand in each state
                mode = QueryMode.PLAIN
            elif opening.watcher.drawn_from() and not actor.policy.is_trusted:  # a batch could share one draw
                mode = one_state_mode(actor)
            else:
                mode = fastest_query_mode(actor, probe, opening.states)
        yield replace(actor, query_mode=mode), opening


def checked_chain(
    actor: Actor,
    probe: Probe,
    opening: Opening,
    level_index: int = 0,
    *,
    everywhere: bool = False,
    on_answers: OnAnswers | None = None,
    progress: Progress | None = None,
) -> Chain:
    """Build the actor's chain on the probed game, and return it if it agrees with plain play.

    If it does not, and a fast query mode may be to blame, the chain is built again in the plain mode.

    Args:
        actor: An actor from `exact_actor`.
        probe: A probe of the actor's env.
        opening: The opening that came with the actor.
        level_index: The place of the game in its set of levels. Only the first few levels are checked by play.
        everywhere: Whether to ask about every unfinished state, and not only those that the policy can reach.
        on_answers: Called with each batch of states and the policy's answers in them. For a timed policy, only
            the first round's are passed.
        progress: Called now and then with a stage's name and the sweeps done in it.

    Raises:
        NotExactError: The policy or the env does not depend on the present state alone.
    """
    with steps_compared_with_resets(actor, probe, progress):
        chain = build_chain(actor, probe, everywhere, on_answers, progress)
    mismatch = find_mismatch(chain, actor, probe, opening, level_index, progress)
    if mismatch is None:
        return chain
    if actor.query_mode is QueryMode.PLAIN or opening.watcher.drawn_from():
        raise mismatch_error(actor, probe, mismatch, opening.watcher, opening.steps)
    plain_actor = replace(actor, query_mode=QueryMode.PLAIN)
    return checked_chain(
        plain_actor, probe, opening, level_index, everywhere=everywhere, on_answers=on_answers, progress=progress
    )


def build_chain(
    actor: Actor, probe: Probe, everywhere: bool, on_answers: OnAnswers | None, progress: Progress | None
) -> Chain:
    """Build a chain by asking the policy about each state that it can reach. The arguments are `checked_chain`'s."""
    game = probe.game
    limit = actor.env.limit

    def decide(states: np.ndarray, rounds_left: int | None) -> np.ndarray:
        answers = ask(actor, probe, states, rounds_left)
        if actor.takes_both:
            require_same_answers_unbatched(actor, probe, states, rounds_left, answers)
        if on_answers and rounds_left in (None, limit):
            on_answers(states, answers)
        return probe.bare_answers(states, answers)

    def report(stage: str, sweeps: float) -> None:
        if progress:
            progress(_with_advice(stage, actor), sweeps)

    all_states = unfinished_states(game) if everywhere else None
    return Chain.explore(
        game, decide, probe.starts, limit, is_timed=actor.policy.is_timed, everywhere=all_states, progress=report
    )


def _with_advice(stage: str, actor: Actor) -> str:
    """Return the name of a stage of work, with how to speed it up if a function is called one state at a time."""
    if actor.is_rowwise or isinstance(actor.agent, Mapping):
        return stage
    return f"{stage} (batched=True is faster for a policy written for batches)"
