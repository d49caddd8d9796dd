"""The two decisions about batches.

`with_its_form` finds the form in which plain play calls a function, which is part of what a score means.
`fastest_query_mode` decides the query mode, which only saves time. `queries.py` then carries the queries out.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from itertools import islice

import numpy as np

from rodeo_env.adapters.calling.actor import Actor, QueryMode
from rodeo_env.adapters.calling.play import play
from rodeo_env.adapters.calling.policies import ByObservation
from rodeo_env.adapters.calling.queries import BATCH_SIZES, ask, ask_in_batches
from rodeo_env.adapters.reading.answers import Answers, BadAnswer, BadNumbers
from rodeo_env.adapters.reading.batches import are_same
from rodeo_env.adapters.reading.probe import Probe
from rodeo_env.envs import Round
from rodeo_env.utils import NotExactError

ROUNDS_COMPARED = 20  # between play on single observations and play on batches
PROBABILITY_TOLERANCE = 1e-4  # probabilities that are closer than this differ only by rounding


def with_its_form(actor: Actor, stated: bool | None) -> Actor:
    """Return the actor with the form in which plain play calls its policy, which is found by playing a round.

    The form that the env returns is tried first, and the other is taken only if the policy rejects the first.
    `stated` is the user's `batched=`. If it was given, only that form is tried; otherwise a dict is tried only on one
    observation. A trusted policy is not tried at all, and takes batches.

    The trials reset and step the env. If no form works, the policy's error is raised.

    Raises:
        NotExactError: The policy accepts both forms on a vector env, and plays differently on them.
    """
    if actor.policy.is_trusted:
        return replace(actor, batched=True, is_rowwise=True)
    if stated is not None:
        forms = [stated]
    elif isinstance(actor.agent, Mapping):
        forms = [False]
    elif actor.env.wrapped.is_single:
        forms = [False, True]
    else:
        forms = [True, False]
    batched = first_accepted(forms, lambda form: _play_trial(actor, form, n_rounds=1))
    is_other_form_untried = batched and forms == [True, False]
    takes_both = is_other_form_untried and _also_plays_unbatched(actor)
    return replace(actor, batched=batched, is_rowwise=bool(stated), takes_both=takes_both)


def first_accepted(forms: list[bool], attempt: Callable[[bool], object]) -> bool:
    """Call `attempt` with each value of `batched` in `forms`, and return the first for which it does not raise.

    If every attempt fails, the error that is likeliest to show the user's mistake is raised. A `NotExactError` is
    raised at once.
    """
    errors: dict[bool, Exception] = {}
    for batched in forms:
        try:
            attempt(batched)
            return batched
        except NotExactError:
            raise
        except Exception as error:
            errors[batched] = error

    single_error = errors.get(False) or errors[True]
    batch_error = errors.get(True, single_error)
    if isinstance(batch_error, BadNumbers) and not isinstance(single_error, BadNumbers):
        raise batch_error  # the function accepted the batch, so that is its form
    may_take_only_batches = (
        type(batch_error) is not type(single_error)
        and not isinstance(single_error, BadAnswer)
        and not isinstance(batch_error, TypeError)
    )
    if may_take_only_batches:
        single_error.add_note(f"It was also tried on a batch, for which it raised: {batch_error!r:.150}")
    raise single_error


def one_state_mode(actor: Actor) -> QueryMode:
    """Return the fastest query mode in which each call is about one state."""
    return QueryMode.ROWS if actor.env.is_bare or actor.width > 1 else QueryMode.PLAIN


def fastest_query_mode(actor: Actor, probe: Probe, states: np.ndarray) -> QueryMode:
    """Return the fastest query mode that is known to give the policy's true answers.

    Large batches are only for a policy that is trusted, or of which the user has said `batched=True`. No trial can
    prove that statement, but a trial on `states` may disprove it. That calls the policy, and may reset the env.

    Raises:
        NotExactError: Despite `batched=True`, the policy's answer depends on the rest of the batch.
    """
    policy = actor.policy
    if policy.is_trusted or not isinstance(policy, ByObservation):
        return QueryMode.BATCHES
    if not actor.is_rowwise:
        return one_state_mode(actor)

    rounds_left = actor.env.limit
    states = np.resize(states, BATCH_SIZES[0])
    one_state_actor = replace(actor, query_mode=one_state_mode(actor))
    reads_before = actor.env.reads
    single_answers = ask(one_state_actor, probe, states, rounds_left)
    try:
        batch_answers = ask_in_batches(actor, policy, probe, states, rounds_left)
    except Exception:  # it takes no batch of this size
        return one_state_actor.query_mode
    if _are_alike(single_answers, batch_answers):
        return QueryMode.BATCHES

    # If the policy repeats its own answers, then the batch made the difference, and not memory or sampling.
    repeated_answers = ask(one_state_actor, probe, states, rounds_left)
    if actor.env.reads == reads_before and _are_alike(single_answers, repeated_answers):
        raise NotExactError(
            f"despite `batched=True`, the {policy.reader.who}'s answer for a row depends on the rest of the batch",
            "leave `batched` out, to call it on one position at a time",
        )
    return one_state_actor.query_mode


def require_same_answers_unbatched(
    actor: Actor, probe: Probe, states: np.ndarray, rounds_left: int | None, answers: Answers
) -> None:
    """Refuse a policy that takes both forms, unless it gives these same answers for single observations."""
    single_actor = replace(actor, batched=False)
    try:
        single_answers = ask(single_actor, probe, states, rounds_left)
    except Exception:  # it takes only batches after all
        return
    if _are_alike(answers, single_answers):
        return
    # A policy that samples or has memory differs from itself too, and is refused by another check.
    repeats_batches = _are_alike(answers, ask(actor, probe, states, rounds_left))
    if repeats_batches and _are_alike(single_answers, ask(single_actor, probe, states, rounds_left)):
        raise _two_forms_error()


def _are_alike(left: Answers, right: Answers) -> bool:
    """Return whether two batches of answers are equal but for rounding."""
    if isinstance(left, list) or isinstance(right, list):
        left_actions = [getattr(answer, "action", answer) for answer in left]
        right_actions = [getattr(answer, "action", answer) for answer in right]
        return are_same(left_actions, right_actions)
    if left.shape != right.shape:
        return False
    return np.allclose(left, right, rtol=PROBABILITY_TOLERANCE, atol=PROBABILITY_TOLERANCE, equal_nan=True)


def _play_trial(actor: Actor, batched: bool, n_rounds: int) -> list[Round]:
    """Reset the env, play up to `n_rounds` steps, always with the same seeds, and return the first member's rounds."""
    trial_actor = replace(actor, batched=batched, rng=np.random.default_rng(0))
    for _ in islice(play(trial_actor, seed=0), n_rounds):
        if actor.env.episodes[0].is_over:
            break
    return actor.env.episodes[0].steps


def _also_plays_unbatched(actor: Actor) -> bool:
    """Return whether a policy that accepts a vector env's batches also accepts single observations.

    A policy that is written for one observation may accept a batch, and misread it. So one that plays differently on
    the two is refused.
    """
    try:
        single_rounds = _play_trial(actor, False, ROUNDS_COMPARED)
    except Exception:  # it takes only batches
        return False
    batch_rounds = _play_trial(actor, True, ROUNDS_COMPARED)
    if single_rounds == batch_rounds:
        return True
    # A policy that samples or has memory differs from itself too, so its trials show nothing about batches.
    if single_rounds != _play_trial(actor, False, ROUNDS_COMPARED):
        return True
    if batch_rounds != _play_trial(actor, True, ROUNDS_COMPARED):
        return True
    raise _two_forms_error()


def _two_forms_error() -> NotExactError:
    return NotExactError(
        "the policy accepts both one observation and this vector env's batch, and answers them differently",
        "pass `batched=False` if it is written for one observation, or `batched=True` if it is written for batches "
        "and each row's answer depends on that row alone",
    )
