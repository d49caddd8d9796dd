"""Build a policy's chain by short cuts, and check it against plain play."""

import threading
from collections.abc import Callable
from contextlib import AbstractContextManager
from itertools import islice
from typing import Any, NoReturn

import numpy as np

from rodeo_env.adapters import verification as v
from rodeo_env.adapters.asking import BATCH_SIZES, Asker, Way, answers_batches_alike
from rodeo_env.adapters.generators import watch
from rodeo_env.adapters.play import play
from rodeo_env.adapters.policies import ByState, Function
from rodeo_env.adapters.probe import CHANGES_GAME, Probe, probing
from rodeo_env.adapters.session import EVAL, PLAYS_DIFFERENTLY, Calling, Session, Subject, ask_about_reset, session
from rodeo_env.adapters.wrapped_env import FROM_ENV, WrappedEnv
from rodeo_env.core import unfinished_states
from rodeo_env.evaluation import Chain, require_room
from rodeo_env.solver import Progress
from rodeo_env.utils import NotExactError

LEVELS_CHECKED = 8
FEWEST_FOR_BATCHES = 4096  # states; with fewer, asking one by one costs no more than the checks do

OnAnswers = Callable[[np.ndarray, Any], None]


def exact_session(env: Any, policy: Any, start: Any, limit: Any, calling: Calling) -> AbstractContextManager[Session]:
    wrapped = WrappedEnv(env)
    if wrapped.is_remote:
        raise NotExactError(
            f"the members of {type(wrapped.outer[-1]).__name__} are in other processes, where they cannot be probed",
            f"pass one such member, made in this process, or else {NotExactError.SIMULATE}",
        )
    starts = wrapped.chosen_starts(start)
    require_room(wrapped.setup.observer.game)
    return session(wrapped, policy, wrapped.chosen_limit(limit), calling, starts)


def build_chains(
    env: Any, policy: Any, start: Any, limit: Any, calling: Calling, progress: Progress | None = None
) -> dict[int | None, Chain]:
    """The policy's chain on each level of a set, or under the key None for an env of one game."""
    with exact_session(env, policy, start, limit, calling) as found:
        wrapped, chains, asker = found.env.wrapped, {}, None
        level_set = wrapped.setup.level_set
        levels: Any = level_set.finite_numbers() if level_set else [None]
        for number, level in enumerate(levels):
            share = 1 / min(len(levels), LEVELS_CHECKED) if number < LEVELS_CHECKED else 0
            with probing(found.env, level, start is not None) as probe:
                if limit is FROM_ENV:
                    wrapped.require_fair_limit(probe.game, probe.starts, progress)
                asker = Asker(found.actor, probe, asker.way, asker.twin) if asker else quickest_asker(found, probe)
                chains[level] = build_chain(found, asker, share, progress=None if level_set else progress)
            if progress and level_set:
                progress(f"level {number + 1:,} of {len(levels):,}", 0)
        return chains


def quickest_asker(found: Session, probe: Probe) -> Asker:
    """Batches are taken where the policy answers them as it answers in plain play."""
    actor, policy = found.actor, found.actor.policy
    if policy.is_trusted:
        return Asker(actor, probe, Way.BATCHES)
    actor.initial_state()
    is_large = probe.game.n_states > FEWEST_FOR_BATCHES or policy.is_timed or found.env.wrapped.setup.level_set
    trial = found.agent if actor.batched else found.calling.batched is None and is_large and found.copy(found.agent)
    if trial is None or trial is False:
        return Asker(actor, probe)
    states = _first_states(found, probe)
    function = found.actor_of(Subject(trial), actor.batched).policy
    assert isinstance(function, Function)
    is_alike = answers_batches_alike(actor, function, probe, states)
    is_in_doubt = is_alike is False and actor.batched and found.calling.batched is None
    if is_in_doubt and not found.layers_in_training() and _is_steady(actor, probe, states):
        raise NotExactError(
            f"the policy takes only batches, and its answer depends on the rest of the batch, as in one that begins "
            f"with {v.named(probe, states[0])}",
            f"pass `batched=True` and a single env to score it on batches of one, or else {NotExactError.SIMULATE}",
        )
    return Asker(actor, probe, Way.BATCHES if is_alike else None, function)


def _is_steady(actor: Any, probe: Probe, states: np.ndarray) -> bool:
    first, again = (Asker(actor, probe, Way.PLAIN).answers(states, actor.env.limit) for _ in range(2))
    return np.array_equal(first, again)


def _first_states(found: Session, probe: Probe) -> np.ndarray:
    """Some states that the policy really meets. It may know no others."""
    states: list[int] = []
    while len(states) < BATCH_SIZES[0]:
        probe.aim(probe.rng.choice(probe.starts, found.env.width))
        for _ in islice(play(found.env, found.actor), BATCH_SIZES[0]):
            probe.require_plain_rounds()
        states += [state for episode in found.env.episodes for state in episode.states()]
    return np.array(states[: BATCH_SIZES[0]])


def build_chain(
    found: Session,
    asker: Asker,
    share: float = 1.0,
    *,
    everywhere: bool = False,
    on_answers: OnAnswers | None = None,
    progress: Progress | None = None,
) -> Chain:
    """`share` is of the usual checks. `on_answers` is told the policy's own answers, for the first round."""
    actor, probe, env, starts = found.actor, asker.probe, found.env, asker.probe.starts

    def decide(states: np.ndarray, rounds_left: int | None) -> np.ndarray:
        answers = asker.answers(states, rounds_left)
        if on_answers and rounds_left in (None, env.limit):
            on_answers(states, answers)
        return probe.bare_answers(states, answers)

    def explore() -> Chain:
        states = unfinished_states(probe.game) if everywhere else None
        return Chain.explore(
            probe.game, decide, starts, env.limit, is_timed=actor.policy.is_timed, everywhere=states, progress=progress
        )

    if not share or (isinstance(actor.policy, ByState) and env.is_bare):  # none of the user's code takes part
        return explore()
    if "state" in actor.policy.names and actor.act(probe.begin(starts[:1]), actor.initial_state())[1] is not None:
        raise NotExactError("the policy has memory, since its `predict` returns a state")
    if env.wrapped.size > 1 and not env.is_bare:
        v.require_like_members(probe)
    own = [base.np_random for base in env.wrapped.bases]
    moved = watch(probe.generators(found.agent))
    chain = explore()
    if chain.limit:
        chain.endings(progress)  # now, since the checks would work them out with no word of progress
    steps = v.sample_play(chain, actor, probe, share)
    if any(base.np_random is not each for base, each in zip(env.wrapped.bases, own, strict=True)):
        probe.refuse(f"{CHANGES_GAME}: it seeds the bull's luck")
    if suspects := moved():
        played = np.array(list(dict.fromkeys(step.state for step in steps)))
        states = np.append(played, np.setdiff1d(chain.states(), played))
        if (odd := v.first_draw(Asker(actor, probe), states, suspects)) is not None:
            _refuse(found, f"the policy samples: it drew a random number for {v.named(probe, odd)}")
        if suspects and threading.active_count() == 1:  # so nothing else can have drawn
            _refuse(found, "the policy samples: it drew random numbers when it first met some observations")
    odd = v.first_misstep(chain, probe, steps)
    if odd is not None and asker.way is not Way.PLAIN and not isinstance(actor.policy, ByState):
        asker.way = Way.PLAIN  # the short cut may be what is wrong
        chain = explore()
        odd = v.first_misstep(chain, probe, steps + v.sample_play(chain, actor, probe, share))
    odd = v.first_surprise(chain, found.first_episode) if odd is None else odd
    if odd is not None:
        batch = ", or depends on the rest of the batch" * (env.width > 1)
        _refuse(found, f"the policy has memory or samples{batch}: it gave two answers for {v.named(probe, odd)}")
    if found.before_reset is not None and chain.by_round is None:  # a trial of `reset` meets only a few states
        untouched = found.actor_of(Subject(found.copy(found.before_reset)), actor.batched)
        states = chain.states()
        if v.first_difference(chain, probe, states, Asker(untouched, probe, asker.way).answers(states)) is not None:
            raise ask_about_reset(PLAYS_DIFFERENTLY)
    return chain


def _refuse(found: Session, cause: str) -> NoReturn:
    """For a policy that turned out to be no function of its observation."""
    if found.layers_in_training():
        raise NotExactError(cause, f"{EVAL}, or else {NotExactError.SIMULATE}")
    raise NotExactError(
        cause,
        "a random policy must return its action probabilities and not a sample, and a greedy one must skip the draw; "
        f"or else {NotExactError.SIMULATE}, with `reset=` for any function that must be called as an episode begins",
    )
