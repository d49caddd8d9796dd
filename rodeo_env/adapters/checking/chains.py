"""The three steps from a user's policy to its Markov chain: make the actor, build the chain, check it against play."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from rodeo_env.adapters.calling.actor import Actor, QueryMode
from rodeo_env.adapters.calling.actor_setup import adapt, conditions_of
from rodeo_env.adapters.calling.batch_detection import one_by_one, quickest_way
from rodeo_env.adapters.calling.queries import ask
from rodeo_env.adapters.checking import refusals
from rodeo_env.adapters.checking.verification import Opening, play_opening, verify
from rodeo_env.adapters.protocol import FROM_ENV, CallOptions, EnvLike, Limit, PolicyLike, Start
from rodeo_env.adapters.reading.answers import Answers
from rodeo_env.adapters.reading.borrowed_env import borrowed
from rodeo_env.adapters.reading.probe import Probe, probing
from rodeo_env.adapters.reading.wrapped_env import WrappedEnv
from rodeo_env.core import unfinished_states
from rodeo_env.evaluation import Chain, Conditions, require_room
from rodeo_env.solver import Progress
from rodeo_env.utils import NotExactError

OnAnswers = Callable[[np.ndarray, Answers], None]


def chains_of(
    env: EnvLike, policy: PolicyLike, start: Start, limit: Limit, calling: CallOptions, progress: Progress | None = None
) -> tuple[dict[int | None, Chain], Conditions]:
    """Return the policy's chain on each level of a set, or under the key None for one game, and what was scored."""
    with exact_actor(env, policy, start, limit, calling) as (actor, opening):
        wrapped, chains = actor.env.wrapped, {}
        level_set = wrapped.setup.level_set
        levels: list[int | None] = [*level_set.finite_numbers()] if level_set else [None]
        for number, level in enumerate(levels):
            with probing(actor.env, level, any_start=start is not None) as probe:
                if limit is FROM_ENV:
                    wrapped.require_fair_limit(probe.game, probe.starts, progress)
                chains[level] = checked_chain(actor, probe, opening, number, progress=None if level_set else progress)
            if progress and level_set:
                progress(f"level {number + 1:,} of {len(levels):,}", 0)
        return chains, conditions_of(actor, any(chain.is_stochastic for chain in chains.values()))


@contextmanager
def exact_actor(
    env: EnvLike, policy: PolicyLike, start: Start, limit: Limit, calling: CallOptions
) -> Iterator[tuple[Actor, Opening]]:
    """Step 1: an actor on the borrowed env, which has played its first rounds and will be asked in its quickest way."""
    wrapped = WrappedEnv(env)
    if wrapped.is_remote:
        raise NotExactError(
            f"the members of {type(wrapped.outer[-1]).__name__} are in other processes, where they cannot be probed",
            f"pass one such member, made in this process, or else {NotExactError.SIMULATE}",
            "pass one such member, made in this process",
        )
    starts = wrapped.chosen_starts(start)
    require_room(wrapped.setup.observer.game)
    with borrowed(wrapped, wrapped.chosen_limit(limit), policy, starts) as lent:
        actor = adapt(lent, policy, calling)
        with probing(lent, any_start=start is not None) as probe:
            opening = play_opening(actor, probe)
            if lent.reads:  # it looks at the env, which must then stand in each state
                way = QueryMode.PLAIN
            elif opening.watch.moved() and not actor.policy.is_trusted:  # a batch could share one draw
                way = one_by_one(actor)
            else:
                way = quickest_way(actor, probe, opening.states, calling.batched)
        yield replace(actor, way=way), opening


def checked_chain(
    actor: Actor,
    probe: Probe,
    opening: Opening,
    level: int = 0,
    *,
    everywhere: bool = False,
    on_answers: OnAnswers | None = None,
    progress: Progress | None = None,
) -> Chain:
    """Steps 2 and 3. If play disagrees with a chain that was built in a quicker way, the plain way has its turn."""
    chain = build_chain(actor, probe, everywhere, on_answers, progress)
    odd = verify(chain, actor, probe, opening, level, progress)
    if odd is None:
        return chain
    if actor.way is QueryMode.PLAIN or opening.watch.moved():
        raise refusals.two_answers(actor, probe, odd, opening.watch, opening.steps)
    plainly = replace(actor, way=QueryMode.PLAIN)
    return checked_chain(
        plainly, probe, opening, level, everywhere=everywhere, on_answers=on_answers, progress=progress
    )


def build_chain(
    actor: Actor, probe: Probe, everywhere: bool, on_answers: OnAnswers | None, progress: Progress | None
) -> Chain:
    """Step 2: ask about each state that the policy can reach. `on_answers` is told its answers for the first round."""
    game, limit = probe.game, actor.env.limit

    def decide(states: np.ndarray, rounds_left: int | None) -> np.ndarray:
        answers = ask(actor, probe, states, rounds_left)
        if on_answers and rounds_left in (None, limit):
            on_answers(states, answers)
        return probe.bare_answers(states, answers)

    states = unfinished_states(game) if everywhere else None
    return Chain.explore(
        game, decide, probe.starts, limit, is_timed=actor.policy.is_timed, everywhere=states, progress=progress
    )
