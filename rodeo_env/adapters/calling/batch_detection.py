"""Trials that find out whether a function takes batches of observations.

They settle two things. `takes_batches` decides the form in which plain play calls the function, which is part of what
a score means. `fastest_query_mode` decides the query mode, which only saves time. `queries.py` then carries the
queries out.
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
FEWEST_FOR_BATCHES = 4096  # states; with fewer, asking one by one costs no more than the checks do
PROBABILITY_TOLERANCE = 1e-4  # probabilities that are closer than this differ only by rounding


def takes_batches(actor: Actor, stated: bool | None) -> bool:
    """Return whether plain play should hand the policy a batch, which is found by playing a round.

    The form that the env returns is tried first, and the other is taken only if the policy rejects the first.
    `stated` is the user's `batched=`. If it was given, only that form is tried; otherwise a dict is tried only on one
    observation. A trusted policy is not tried at all, and gives True.

    The trials reset and step the env. If no form works, the policy's error is raised.

    Raises:
        NotExactError: The policy accepts both forms on a vector env, and plays differently on them.
    """
    if actor.policy.is_trusted:
        return True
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
    if is_other_form_untried:
        _require_same_play_unbatched(actor)
    return batched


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
        single_error.add_note(
            f"If it takes only batches, pass `batched=True`. On a batch it raised: {batch_error!r:.150}"
        )
    raise single_error


def one_state_mode(actor: Actor) -> QueryMode:
    """Return the fastest query mode in which each call is about one state."""
    return QueryMode.ROWS if actor.env.is_bare or actor.width > 1 else QueryMode.PLAIN


def fastest_query_mode(actor: Actor, probe: Probe, states: np.ndarray, stated: bool | None) -> QueryMode:
    """Return the fastest query mode that gives the policy's true answers.

    Large batches are used if the policy answers a batch of `states` as it answers each of them alone. That trial
    calls the policy, and may reset the env. A trusted policy gets large batches with no trial. One that takes single
    observations is tried only if it is no dict, will be queried often, and `stated` (the user's `batched=`) is None.

    Raises:
        NotExactError: The policy takes only batches, and its answer depends on the rest of the batch.
    """
    policy = actor.policy
    rounds_left = actor.env.limit
    if policy.is_trusted or not isinstance(policy, ByObservation):
        return QueryMode.BATCHES
    fallback = one_state_mode(actor)
    has_many_queries = probe.game.n_states > FEWEST_FOR_BATCHES or policy.is_timed or actor.env.wrapped.setup.level_set
    is_worth_trying = stated is None and has_many_queries and not isinstance(actor.agent, Mapping)
    if not actor.batched and not is_worth_trying:
        return fallback

    states = np.resize(states, BATCH_SIZES[0])
    single_answers = ask(replace(actor, query_mode=fallback), probe, states, rounds_left)
    try:
        batch_answers = ask_in_batches(actor, policy, probe, states, rounds_left)
    except Exception:  # it takes no such batch
        return fallback
    if _are_alike(single_answers, batch_answers):
        return QueryMode.BATCHES

    if actor.batched and stated is None:
        # If the policy repeats its own answers, then the batch made the difference, and not memory or sampling.
        plain_answers = ask(replace(actor, query_mode=QueryMode.PLAIN), probe, states, rounds_left)
        if _are_alike(single_answers, plain_answers):
            raise NotExactError(
                "the policy takes only batches, and its answer depends on the rest of the batch",
                f"pass `batched=True` and a single env to score it on batches of one, or else {NotExactError.SIMULATE}",
                "pass `batched=True` and a single env",
            )
    return fallback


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


def _require_same_play_unbatched(actor: Actor) -> None:
    """Refuse a policy that plays differently on a vector env's batches than on single observations.

    A policy that is written for one observation may accept a batch, and misread it.
    """
    try:
        single_rounds = _play_trial(actor, False, ROUNDS_COMPARED)
    except Exception:  # it takes only batches
        return
    batch_rounds = _play_trial(actor, True, ROUNDS_COMPARED)
    if single_rounds == batch_rounds:
        return
    # A policy that samples or has memory differs from itself too, so its trials show nothing about batches.
    if single_rounds != _play_trial(actor, False, ROUNDS_COMPARED):
        return
    if batch_rounds != _play_trial(actor, True, ROUNDS_COMPARED):
        return
    raise NotExactError(
        "the policy accepts both one observation and this vector env's batch, and answers them differently",
        "pass `batched=False` if it is written for one observation, or `batched=True` if for batches",
    )
