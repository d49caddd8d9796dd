"""Whether a function is handed batches: in plain play, and to save time. Both are found by calling it."""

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

ROUNDS_COMPARED = 20
FEWEST_FOR_BATCHES = 4096  # states; with fewer, asking one by one costs no more than the checks do
SAME = 1e-4  # probabilities that are closer than this differ only by rounding


def takes_batches(actor: Actor, said: bool | None) -> bool:
    """For plain play, which hands over what the env returns. The other form is taken only if that is not accepted."""
    if actor.policy.is_trusted:
        return True
    if said is not None:
        forms = [said]
    elif isinstance(actor.agent, Mapping):
        forms = [False]
    else:
        forms = [False, True] if actor.env.wrapped.is_single else [True, False]
    batched = first_accepted(forms, lambda batched: _trial(actor, batched, 1))
    if batched and forms == [True, False]:
        _require_same_play_alone(actor)
    return batched


def first_accepted(forms: list[bool], attempt: Callable[[bool], object]) -> bool:
    """The first value of `batched` with which the attempt does not raise."""
    errors = {}
    for batched in forms:
        try:
            attempt(batched)
            return batched
        except NotExactError:
            raise
        except Exception as error:
            errors[batched] = error
    alone = errors.get(False) or errors[True]
    together = errors.get(True, alone)
    if isinstance(together, BadNumbers) and not isinstance(alone, BadNumbers):
        raise together
    if type(together) is not type(alone) and not isinstance(alone, BadAnswer) and not isinstance(together, TypeError):
        alone.add_note(f"If it takes only batches, `batched=True` shows its error there: {together!r:.150}")
    raise alone


def one_by_one(actor: Actor) -> QueryMode:
    """The quickest way in which each call is about one state."""
    return QueryMode.ROWS if actor.env.is_bare or actor.width > 1 else QueryMode.PLAIN


def quickest_way(actor: Actor, probe: Probe, states: np.ndarray, said: bool | None) -> QueryMode:
    """Large batches, if the function answers one that is made of these states as it answers each of them."""
    function, rounds_left = actor.policy, actor.env.limit
    if function.is_trusted or not isinstance(function, ByObservation):
        return QueryMode.BATCHES
    is_large = probe.game.n_states > FEWEST_FOR_BATCHES or function.is_timed or actor.env.wrapped.setup.level_set
    may_try = said is None and is_large and not isinstance(actor.agent, Mapping)
    if not actor.batched and not may_try:
        return one_by_one(actor)
    states = np.resize(states, BATCH_SIZES[0])
    alone = ask(replace(actor, way=one_by_one(actor)), probe, states, rounds_left)
    try:
        together = ask_in_batches(actor, function, probe, states, rounds_left)
    except Exception:  # it takes no such batch
        return one_by_one(actor)
    if _are_alike(alone, together):
        return QueryMode.BATCHES
    if (
        actor.batched
        and said is None
        and _are_alike(alone, ask(replace(actor, way=QueryMode.PLAIN), probe, states, rounds_left))
    ):
        raise NotExactError(
            "the policy takes only batches, and its answer depends on the rest of the batch",
            f"pass `batched=True` and a single env to score it on batches of one, or else {NotExactError.SIMULATE}",
            "pass `batched=True` and a single env",
        )
    return one_by_one(actor)


def _are_alike(left: Answers, right: Answers) -> bool:
    if isinstance(left, list) or isinstance(right, list):
        return are_same(*([getattr(each, "action", each) for each in part] for part in (left, right)))
    return left.shape == right.shape and np.allclose(left, right, SAME, SAME, equal_nan=True)


def _trial(actor: Actor, batched: bool, rounds: int) -> list[Round]:
    """The first member's first rounds, always on the same luck."""
    for _ in islice(play(replace(actor, batched=batched, rng=np.random.default_rng(0)), seed=0), rounds):
        if actor.env.episodes[0].is_over:
            break
    return actor.env.episodes[0].steps


def _require_same_play_alone(actor: Actor) -> None:
    """A vector env returns a batch, which a policy for one observation may accept and misread."""
    try:
        alone = _trial(actor, False, ROUNDS_COMPARED)
    except Exception:  # it takes only batches
        return
    together = _trial(actor, True, ROUNDS_COMPARED)
    if alone == together:
        return
    if alone == _trial(actor, False, ROUNDS_COMPARED) and together == _trial(actor, True, ROUNDS_COMPARED):
        raise NotExactError(
            "the policy accepts both one observation and this vector env's batch, and answers them differently",
            "pass `batched=False` if it is written for one observation, or `batched=True` if for batches",
        )
