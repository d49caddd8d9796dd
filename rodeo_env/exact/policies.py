"""Ask any kind of policy what it does in given states."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from rodeo_env.exact.transitions import one_hot
from rodeo_env.game import Game
from rodeo_env.observations import Grid, Observer

NUMBERS_PER_BATCH = 2**21
ActionChances = Callable[[np.ndarray], np.ndarray]  # state numbers → a row of chances for each


def table_policy(game: Game, actions: np.ndarray) -> ActionChances:
    return lambda states: one_hot(game, actions[states])


def action_chances(policy: Any, observer: Observer, deterministic: bool) -> ActionChances:
    """Adapt a model with `predict`, a function of observations, or an array by state number."""
    game = observer.game
    if isinstance(policy, np.ndarray):
        if policy.shape[:1] not in ((game.n_states,), (game.n_states + game.lethal,)):
            raise ValueError(f"a policy table needs {game.n_states:,} rows, not the shape {policy.shape}")
        return lambda states: _as_chances(game, policy[states], len(states))
    if hasattr(policy, "predict"):
        observer = _own_observer(policy, observer)
        call, fixed = _model_call(policy, deterministic, game.n_actions)
    elif callable(policy):
        call, fixed = policy, {"deterministic": deterministic} if _takes(policy, "deterministic") else {}
    else:
        raise ValueError(f"policy must have `predict`, be a function or be a table, not {policy!r:.60}")
    wants_masks = _takes(call, "action_masks")
    batch_size = max(1, NUMBERS_PER_BATCH // max(256, int(np.prod(observer.space.shape or ()))))

    def ask_batch(states: np.ndarray) -> np.ndarray:
        bulls, robots = game.split(states)
        masks = {"action_masks": game.action_masks(bulls, robots).view(bool)} if wants_masks else {}
        observations = observer.batch(bulls, robots)
        try:
            answer = call(observations, **fixed, **masks)
        except Exception as error:
            error.add_note(
                f"The policy was called with a batch of {observer.kind!r} observations, of shape {observations.shape}. "
                "It must answer for each row, and the env must be made with the `observation=` that it expects."
            )
            raise
        if isinstance(answer, tuple) and (hasattr(policy, "predict") or answer[-1:] == (None,)):
            answer = answer[0]
        return _as_chances(game, answer, len(states))

    return lambda states: np.concatenate(
        [ask_batch(states[at : at + batch_size]) for at in range(0, len(states), batch_size)]
    )


def _own_observer(model: Any, observer: Observer) -> Observer:
    """Our agents know their game and how they observe it."""
    own = getattr(model, "observer", None)
    if not isinstance(own, Observer):
        return observer
    if getattr(model, "follows_levels", False):
        Game(observer.game.corral, **own.game.options).require_same(observer.game)
        return Grid(observer.game)
    own.game.require_same(observer.game)
    return own


def _model_call(model: Any, deterministic: bool, n_actions: int) -> tuple[Callable[..., Any], dict[str, bool]]:
    if hasattr(model, "action_probabilities") and (not deterministic or getattr(model, "always_samples", False)):
        return model.action_probabilities, {}
    if deterministic:
        return model.predict, {"deterministic": True} if _takes(model.predict, "deterministic", True) else {}
    network = getattr(model, "policy", model)
    if hasattr(network, "get_distribution"):
        return _sampled_network(network), {}
    if hasattr(model, "exploration_rate"):
        share = model.exploration_rate
        greedy = np.eye(n_actions) * (1 - share) + share / n_actions
        return lambda observations: greedy[model.predict(observations, deterministic=True)[0]], {}
    raise ValueError(
        "deterministic=False needs the policy's probabilities, and `predict` gives only samples; "
        "pass a function that returns them"
    )


def _sampled_network(network: Any) -> Callable[..., Any]:
    """The action probabilities of a Stable-Baselines3 actor-critic policy."""
    import torch

    takes_masks = _takes(network.get_distribution, "action_masks")

    def probabilities(observations: np.ndarray, action_masks: np.ndarray) -> Any:
        network.set_training_mode(False)
        masks = {"action_masks": action_masks} if takes_masks else {}
        with torch.no_grad():
            logits = network.get_distribution(network.obs_to_tensor(observations)[0], **masks).distribution.logits
            return logits.cpu().double().softmax(dim=-1)

    return probabilities


def _takes(function: Callable[..., Any], name: str, or_any: bool = False) -> bool:
    try:
        parameters = inspect.signature(function).parameters
    except (TypeError, ValueError):
        return False
    return name in parameters or (or_any and any(p.kind is p.VAR_KEYWORD for p in parameters.values()))


def _as_chances(game: Game, answer: Any, count: int) -> np.ndarray:
    array = np.asarray(answer.detach().cpu() if hasattr(answer, "detach") else answer)
    if array.dtype.kind in "iuf" and array.shape in ((count,), (count, 1)):
        actions = array.reshape(count)
        bad = ~np.isin(actions, np.arange(game.n_actions))
        if bad.any():
            raise ValueError(
                f"the policy gave the action {actions[bad][0]}; actions run from 0 to {game.n_actions - 1}"
            )
        return one_hot(game, actions.astype(np.int64))
    if array.dtype.kind in "iufb" and array.shape == (count, game.n_actions):
        chances = array.astype(np.float64)
        totals = chances.sum(axis=1, keepdims=True)
        if not ((chances >= 0).all() and (np.abs(totals - 1) < 1e-4).all()):
            raise ValueError("the policy's action probabilities must be at least 0 and sum to 1 in each row")
        return np.ascontiguousarray(chances / totals)
    raise ValueError(
        f"for a batch of {count} observations, the policy must return {count} actions or {count} × "
        f"{game.n_actions} probabilities, not {array.dtype} of shape {array.shape}"
    )
