"""The making of an `Actor` from a user's agent and keywords. What they left out is found by trial, or is asked for."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from numbers import Number
from typing import Any

import numpy as np

from rodeo_env.adapters.calling.actor import Actor
from rodeo_env.adapters.calling.batch_detection import with_its_form
from rodeo_env.adapters.calling.normalisers import match_normalisers
from rodeo_env.adapters.calling.policies import TORCH_ADVICE, agent_of, key_of, read_policy
from rodeo_env.adapters.calling.resets import episode_starter, owner_of
from rodeo_env.adapters.inspection.references import layers_in_training, reachable
from rodeo_env.adapters.protocol import CallOptions, PolicyLike
from rodeo_env.adapters.reading.answers import BadNumbers
from rodeo_env.adapters.reading.batches import shortened
from rodeo_env.adapters.reading.borrowed_env import BorrowedEnv
from rodeo_env.adapters.reading.probe import Probe, probing
from rodeo_env.adapters.saved_policy import SavedPolicy
from rodeo_env.evaluation import Actions, Conditions
from rodeo_env.utils import InputError, NotExactError, is_torch_module

STATES_TRIED = 50  # the states in which every action is tried, to see whether the wrappers change any


def make_actor(env: BorrowedEnv, given: PolicyLike, options: CallOptions) -> Actor:
    """Return an actor for a user's policy on a borrowed env. An untrusted policy is first tried in plain play.

    The trial resets and steps the env. The env's normalisers may also be changed, by `match_normalisers`.

    Raises:
        InputError: The policy cannot be called, or its answers cannot be read.
        NotExactError: The user must say more about how it is called, or it does not fit the env's normalisers.
    """
    agent = agent_of(given)
    reset = episode_starter(agent, options.reset)
    normalise = match_normalisers(env, agent)
    policy = read_policy(agent, env, options)
    actor = Actor(env, agent, policy, np.random.default_rng(0), reset, normalise)
    if isinstance(agent, SavedPolicy):
        _require_unchanged_actions(env)
    if isinstance(agent, Mapping):
        _require_keyed_by_observation(env, agent)
    if not policy.is_trusted:
        _require_no_learning_batch_norm(actor)
    try:
        return with_its_form(actor, options.batched)  # the first call of the user's code, in one round of play
    except BadNumbers as error:
        if isinstance(agent, Mapping):
            raise InputError(
                f"{error}; for a dict, pass `lambda obs: Q[tuple(obs)].argmax()`, "
                "with `Q[obs]` if observations are integers"
            ) from None
        raise
    except InputError:
        raise
    except Exception as error:
        if takes_tensors(agent, error):
            raise InputError(f"the policy takes tensors, and is given numpy arrays; {TORCH_ADVICE}") from error
        raise


def make_seeded_actor(env: BorrowedEnv, given: PolicyLike, options: CallOptions, seed: int) -> tuple[Actor, int]:
    """Make an actor, and seed its draws and the env's wrappers, so that its episodes can be repeated.

    Returns:
        The actor, and the seed to use for the env's first reset.
    """
    actor = make_actor(env, given, options)
    env_sequence, wrappers_sequence, draws_sequence = np.random.SeedSequence(seed).spawn(3)
    env.seed_wrappers(wrappers_sequence)
    seeded_actor = replace(actor, rng=np.random.default_rng(draws_sequence))
    env_seed = int(env_sequence.generate_state(1)[0] >> 1)  # 31 bits, to fit a signed 32-bit integer
    return seeded_actor, env_seed


def conditions_of(actor: Actor, gave_probabilities: bool) -> Conditions:
    """Describe how an actor is scored. `gave_probabilities` says whether any answer was a real draw among actions."""
    actions: Actions = "as returned"
    if gave_probabilities or actor.policy.deterministic is False:
        actions = "sampled"
    elif actor.policy.deterministic:
        actions = "greedy"
    env = actor.env
    return Conditions(
        actions=actions,
        reset=actor.reset is not None,
        observation=env.wrapped.setup.observer.kind,
        wrappers=tuple(name for name in env.wrapper_names if name not in env.normaliser_names),
        normalisers=tuple(env.normaliser_names),
        limit=env.limit,
    )


def takes_tensors(function: object, error: Exception) -> bool:
    """Return whether an error looks like the result of giving a NumPy array to a torch module or to its method."""
    return isinstance(error, TypeError | AttributeError) and is_torch_module(owner_of(function))


def _require_keyed_by_observation(env: BorrowedEnv, table: Mapping[Any, object]) -> None:
    """Refuse a dict that has keys, but none of an observation's form. A `defaultdict` would give only its default."""
    observations, _ = env.reset(1, seed=0)
    [observation] = env.members(env.wrapped.observation_space, observations)
    key = key_of(observation)
    form = _form_of(key)
    if table and all(_form_of(other) != form for other in table):
        raise InputError(
            f"this dict has keys such as {shortened(next(iter(table)))}, but observations are looked up as "
            f"{shortened(key)}; pass a function that makes the key from the observation, as in "
            "`lambda obs: table[key_for(obs)]`"
        )


def _form_of(key: object) -> object:
    """Return a key's nesting of tuples, with each number or text in it replaced by a word for its kind."""
    if isinstance(key, tuple):
        return tuple(map(_form_of, key))
    if isinstance(key, Number | np.bool_):
        return "number"
    return "text" if isinstance(key, str) else "other"


def _require_unchanged_actions(env: BorrowedEnv) -> None:
    """Refuse wrappers that renumber actions. A policy file holds the game's own, and would become another policy.

    An env in other processes cannot be probed, so any wrapper there that could change actions is refused.
    """
    if not env.changes_actions:
        return
    if env.wrapped.is_remote:
        is_unchanged = not env.wrapper_names
    else:
        with probing(env, allows_cuts=True) as probe:
            is_unchanged = _passes_actions_on(probe)
    if not is_unchanged:
        raise InputError(
            "a policy file holds the game's own actions, which this env's wrappers may change; pass an env without them"
        )


def _passes_actions_on(probe: Probe) -> bool:
    """Return whether each action reaches the base env unchanged, as far as a sample of states can show.

    The env is reset and stepped. The result is also True if the probe refuses the env for changing the game.
    """
    n_actions = probe.game.n_actions
    if probe.reader.count != n_actions or probe.reader.first != 0:
        return False
    states = probe.anywhere(STATES_TRIED).repeat(n_actions)
    actions = np.resize(np.arange(n_actions), len(states))
    with suppress(NotExactError):  # a wrapper that changes the game is for `simulate` to score
        return np.array_equal(probe.bare_answers(states, actions), actions)
    return True


def _require_no_learning_batch_norm(actor: Actor) -> None:
    """Refuse a policy that holds a batch norm in training mode, before any call can move that layer's statistics."""
    held = reachable([actor.agent], stops=actor.env.parts)
    batch_norms = layers_in_training(held, "_BatchNorm")
    if any(layer.track_running_stats for layer in batch_norms):
        raise NotExactError(
            "the policy holds a batch norm in training mode, which would learn from each call",
            "call `.eval()` on each network that it holds. If the policy itself calls `.train()` after it acts, move "
            "that call to where the network learns",
        )
