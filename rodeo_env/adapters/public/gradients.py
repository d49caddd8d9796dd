"""The gradient of a weighted sum of a policy's probabilities, by its network's weights or its table's entries."""

import math
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from rodeo_env.adapters.calling.actor import Actor
from rodeo_env.adapters.calling.policies import MASKS, ByObservation, is_table
from rodeo_env.adapters.calling.queries import BATCH_SIZES, policy_inputs
from rodeo_env.adapters.inspection.references import reachable
from rodeo_env.adapters.protocol import Critic, Observation
from rodeo_env.adapters.reading.probe import Probe
from rodeo_env.evaluation import Gradient, GroundTruth

if TYPE_CHECKING:
    from torch import Tensor


def gradient_of(actor: Actor, probe: Probe, model_critic: Critic | None, truth: GroundTruth) -> Gradient | None:
    """Return the policy's gradient function, or None unless it is a table or a torch network of probabilities.

    Unless `model_critic` supplies the probabilities, a network is called once as a trial, which may reset the env. It
    then gives None unless it takes an array, with at most masks besides, and returns probabilities alone.
    """
    if is_table(actor.agent):
        return lambda states, weights: (truth.policy[states] * weights).ravel()
    held_objects = reachable([actor.agent], actor.env.parts)
    parameters = [held for held in held_objects if _is_parameter(held)]
    if model_critic and model_critic.probabilities:
        return partial(_torch_gradient, actor, probe, model_critic.probabilities, parameters)

    policy = actor.policy
    if not parameters or not isinstance(policy, ByObservation):
        return None
    takes_more_than_masks = bool(policy.names - MASKS)
    if takes_more_than_masks or policy.returns_pair:
        return None
    # One trial call shows whether the answers carry gradients.
    probabilities = partial(_torch_probabilities, policy, actor.batched)
    trial_states = truth.chain.starts[:1].repeat(2)
    observations, masks = policy_inputs(actor, probe, trial_states)
    if not isinstance(observations, np.ndarray) or not probabilities(observations, masks).requires_grad:
        return None
    return partial(_torch_gradient, actor, probe, probabilities, parameters)


def in_batches(rows: np.ndarray) -> list[np.ndarray]:
    """Split an array into nearly equal batches, none larger than the largest that a policy is given."""
    n_batches = math.ceil(len(rows) / BATCH_SIZES[-1])
    return np.array_split(rows, n_batches)


def _is_parameter(candidate: Any) -> bool:
    """Return whether an object is a trainable torch tensor, without importing torch."""
    return getattr(candidate, "requires_grad", False) is True and candidate.is_leaf


def _torch_probabilities(
    policy: ByObservation, batched: bool, observations: np.ndarray, masks: np.ndarray | None
) -> "Tensor":
    """Call a user's function on a batch, or on each of its rows, and keep the gradients of its answers."""
    import torch

    def call(observation: Observation, mask: np.ndarray | None) -> "Tensor":
        keywords = policy.keywords(None, mask, None, None, False)
        answer = policy.function(observation, **keywords)
        return torch.as_tensor(getattr(answer, "probs", answer))  # a `Categorical` has `probs`

    if batched:
        return call(observations, masks)
    rows = observations.tolist() if observations.ndim == 1 else observations
    answers = []
    for index, observation in enumerate(rows):
        mask = None if masks is None else masks[index]
        answers.append(call(observation, mask).ravel())
    return torch.stack(answers)


def _torch_gradient(
    actor: Actor,
    probe: Probe,
    probabilities: Callable[[Observation, np.ndarray | None], "Tensor"],
    parameters: list["Tensor"],
    states: np.ndarray,
    weights: np.ndarray,
) -> np.ndarray:
    """Return the gradient of the sum of `weights` × the probabilities in `states`, as one flat vector."""
    import torch

    total = np.zeros(sum(parameter.numel() for parameter in parameters))
    for batch_states, batch_weights in zip(in_batches(states), in_batches(weights), strict=True):
        with torch.enable_grad():
            observations, masks = policy_inputs(actor, probe, batch_states)
            answers = probabilities(observations, masks)
            weighted_sum = (answers * answers.new_tensor(batch_weights)).sum()
            gradients = torch.autograd.grad(weighted_sum, parameters, materialize_grads=True)
        total += torch.cat([gradient.flatten() for gradient in gradients]).cpu().numpy()
    return total
