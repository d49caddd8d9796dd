"""From a user's agent and keywords to an `Actor`. What they left unsaid is found, or else asked."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

import numpy as np

from rodeo_env.adapters.calling.actor import Actor
from rodeo_env.adapters.calling.batch_detection import takes_batches
from rodeo_env.adapters.calling.normalisers import own_normaliser
from rodeo_env.adapters.calling.policies import TORCH_ADVICE, agent_of, read_policy
from rodeo_env.adapters.calling.resets import episode_starter, owner_of
from rodeo_env.adapters.inspection.references import layers_in_training, reachable
from rodeo_env.adapters.protocol import CallOptions, PolicyLike
from rodeo_env.adapters.reading.answers import BadNumbers
from rodeo_env.adapters.reading.borrowed_env import BorrowedEnv
from rodeo_env.adapters.reading.probe import probing
from rodeo_env.adapters.saved_policy import SavedPolicy
from rodeo_env.evaluation import Actions, Conditions
from rodeo_env.utils import InputError, NotExactError

STATES_TRIED = 50


def adapt(env: BorrowedEnv, given: PolicyLike, calling: CallOptions) -> Actor:
    agent = agent_of(given)
    reset = episode_starter(agent, calling.reset)
    normalise = own_normaliser(env, agent)
    policy = read_policy(agent, env, calling.deterministic)
    actor = Actor(env, agent, policy, np.random.default_rng(0), reset, normalise)
    if isinstance(agent, SavedPolicy):
        _require_games_own_actions(env)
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
        raise
    return replace(actor, batched=batched)


def adapt_for_episodes(env: BorrowedEnv, given: PolicyLike, calling: CallOptions, seed: int) -> tuple[Actor, int]:
    """An actor whose draws follow from the seed, and the seed for the env's first reset."""
    actor = adapt(env, given, calling)
    for_env, for_wrappers, for_draws = np.random.SeedSequence(seed).spawn(3)
    env.seed_wrappers(for_wrappers)
    return replace(actor, rng=np.random.default_rng(for_draws)), int(for_env.generate_state(1)[0] >> 1)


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
    """Whether this error is what comes of giving a numpy array to a torch module, or to one of its methods."""
    return isinstance(error, TypeError | AttributeError) and hasattr(owner_of(function), "named_parameters")


def _require_games_own_actions(env: BorrowedEnv) -> None:
    """A policy file holds the game's own actions, so a wrapper that renumbers them would make it another policy."""
    if not env.changes_actions or env.wrapped.is_remote:
        return
    with probing(env, allows_cuts=True) as probe:
        n_actions = probe.game.n_actions
        is_unchanged = env.reader.count == n_actions and env.reader.first == 0
        if is_unchanged:
            states = probe.anywhere(STATES_TRIED).repeat(n_actions)
            actions = np.resize(np.arange(n_actions), len(states))
            with suppress(NotExactError):  # a wrapper that changes the game is for `simulate` to score
                is_unchanged = np.array_equal(probe.bare_answers(states, actions), actions)
    if not is_unchanged:
        raise InputError(
            "a policy file holds the game's own actions, and this env's wrappers change them; pass `env.unwrapped`"
        )


def _require_no_learning_layer(actor: Actor) -> None:
    """This is refused before any call, since each would move the layer's statistics."""
    layers = layers_in_training(reachable([actor.agent], actor.env.parts), "_BatchNorm")
    if any(layer.track_running_stats for layer in layers):
        raise NotExactError(
            "the policy holds a batch norm in training mode, which would learn from each call",
            "call `.eval()` on each network that it holds. If the policy itself calls `.train()` after it acts, move "
            "that call to where the network learns",
        )
