"""From a user's agent and keywords to an `Actor`. What they left unsaid is found, or else asked."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from rodeo_env.adapters.actor import Actor
from rodeo_env.adapters.answers import BadNumbers
from rodeo_env.adapters.batching import takes_batches
from rodeo_env.adapters.borrowed_env import BorrowedEnv
from rodeo_env.adapters.holdings import layers_in_training, reachable
from rodeo_env.adapters.normalisers import own_normaliser
from rodeo_env.adapters.policies import TORCH_ADVICE, agent_of, read_policy
from rodeo_env.adapters.protocol import Calling, PolicyLike, Reset
from rodeo_env.utils import InputError, NotExactError

EVAL = "call `.eval()` on each network that it holds"
SAY_RESET = "pass `reset=True` if that begins an episode, or `reset=False` if it must not be called"


def adapt(env: BorrowedEnv, given: PolicyLike, calling: Calling) -> Actor:
    agent = agent_of(given)
    normalise = own_normaliser(env, agent)
    policy = read_policy(agent, env, calling.deterministic)
    actor = Actor(env, agent, policy, np.random.default_rng(0), _begins_episode(agent, calling.reset), normalise)
    if not policy.is_trusted:
        _require_no_learning_layer(actor)
    try:
        batched = takes_batches(actor, calling.batched)  # the first call of the user's code, in one round of play
    except BadNumbers as error:
        if isinstance(agent, Mapping):
            raise InputError(
                f"{error}; for a dict, pass `lambda obs: Q[tuple(obs)].argmax()`, or `Q[obs]` on numbers"
            ) from None
        raise
    except InputError:
        raise
    except Exception as error:
        if takes_tensors(agent, error):
            raise InputError(f"the policy takes tensors, and is given numpy arrays; {TORCH_ADVICE}") from error
        if calling.reset is None and reset_method(agent):
            raise NotExactError(f"the agent raised {error!r:.100}, and has a `reset`", SAY_RESET) from error
        raise
    return replace(actor, batched=batched)


def adapt_for_episodes(env: BorrowedEnv, given: PolicyLike, calling: Calling, seed: int) -> tuple[Actor, int]:
    """An actor whose draws follow from the seed, and the seed for the env's first reset."""
    if calling.reset is None and reset_method(agent_of(given)):
        raise NotExactError("the agent has a `reset`, which is called only if you say so", SAY_RESET)
    actor = adapt(env, given, calling)
    for_env, for_wrappers, for_draws = np.random.SeedSequence(seed).spawn(3)
    env.seed_wrappers(for_wrappers)
    return replace(actor, rng=np.random.default_rng(for_draws)), int(for_env.generate_state(1)[0] >> 1)


def reset_method(agent: object) -> Callable[..., object] | None:
    """The `reset` of the agent, or of the object whose method it is."""
    method = getattr(_owner(agent), "reset", None)
    return method if callable(method) else None


def takes_tensors(function: object, error: Exception) -> bool:
    """Whether this error is what comes of giving a numpy array to a torch module, or to one of its methods."""
    return isinstance(error, TypeError | AttributeError) and hasattr(_owner(function), "named_parameters")


def _owner(function: object) -> object:
    while isinstance(function, partial):
        function = function.func
    return function.__self__ if inspect.ismethod(function) else function


def _begins_episode(agent: object, said: Reset) -> Callable[[], object] | None:
    if callable(said):
        return said
    if not said:
        return None
    if not (method := reset_method(agent)):
        raise InputError(
            "reset=True needs an agent with a method `reset`; pass the function, as in `reset=agent.begin`"
        )
    try:
        inspect.signature(method).bind()
    except TypeError:
        raise InputError("the agent's `reset` needs arguments; pass `reset=lambda: agent.reset(...)`") from None
    return method


def _require_no_learning_layer(actor: Actor) -> None:
    """This is refused before any call, since each would move the layer's statistics."""
    layers = layers_in_training(reachable([actor.agent], actor.env.parts), "_BatchNorm")
    if any(layer.track_running_stats for layer in layers):
        raise NotExactError("the policy holds a batch norm in training mode, which learns from each call", EVAL)
