"""The gradient of a weighted sum of a policy's probabilities, by its network's weights or its table's entries."""

import math
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from rodeo_env.adapters.calling.actor import Actor, QueryMode
from rodeo_env.adapters.calling.policies import MASKS, ByObservation, is_table
from rodeo_env.adapters.calling.queries import BATCH_SIZES, as_copies, policy_inputs
from rodeo_env.adapters.inspection.references import reachable
from rodeo_env.adapters.protocol import Critic, Observation
from rodeo_env.adapters.reading.probe import Probe
from rodeo_env.evaluation import Gradient, GroundTruth
from rodeo_env.utils import is_tensor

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
        return partial(_torch_gradient, actor, probe, model_critic.probabilities, parameters, model_batch_size(actor))

    policy = actor.policy
    if not parameters or not isinstance(policy, ByObservation):
        return None
    takes_more_than_masks = bool(policy.names - MASKS)
    if takes_more_than_masks or policy.returns_pair:
        return None
    # One trial call shows whether the answers carry gradients.
    probabilities = partial(_torch_probabilities, actor, policy)
    trial_states = truth.chain.starts[:1].repeat(2)
    observations, masks = policy_inputs(actor, probe, trial_states)
    if not isinstance(observations, np.ndarray) or not probabilities(observations, masks).requires_grad:
        return None
    return partial(_torch_gradient, actor, probe, probabilities, parameters, BATCH_SIZES[-1])


def in_batches(rows: np.ndarray, size: int) -> list[np.ndarray]:
    """Split an array into nearly equal batches, none larger than `size`."""
    return np.array_split(rows, math.ceil(len(rows) / size))


def model_batch_size(actor: Actor) -> int:
    """Return the most rows that a model's own networks are given at once, which is 1 under `batched=False`."""
    return BATCH_SIZES[-1] if actor.is_rowwise else 1


def _is_parameter(candidate: Any) -> bool:
    """Return whether an object is a trainable torch tensor."""
    return is_tensor(candidate) and candidate.requires_grad and candidate.is_leaf


def _torch_probabilities(
    actor: Actor, policy: ByObservation, observations: np.ndarray, masks: np.ndarray | None
) -> "Tensor":
    """Call a user's function on a batch, or else for each of its rows in turn, and keep its answers' gradients."""
    import torch

    def call(observation: Observation, mask: np.ndarray | None) -> "Tensor":
        keywords = policy.keywords(None, mask, None, None, False)
        answer = policy.function(observation, **keywords)
        return torch.as_tensor(getattr(answer, "probs", answer))  # a `Categorical` has `probs`

    if actor.query_mode is QueryMode.BATCHES:
        return call(observations, masks)
    rows = observations.tolist() if observations.ndim == 1 else observations
    answers = []
    for index, observation in enumerate(rows):
        mask = None if masks is None else masks[index]
        if actor.batched:
            observation, mask = as_copies(actor, observation, mask)
        answers.append(call(observation, mask).reshape(actor.width, -1)[0])
    return torch.stack(answers)


def _torch_gradient(
    actor: Actor,
    probe: Probe,
    probabilities: Callable[[Observation, np.ndarray | None], "Tensor"],
    parameters: list["Tensor"],
    size: int,
    states: np.ndarray,
    weights: np.ndarray,
) -> np.ndarray:
    """Return the gradient of the sum of `weights` × the probabilities in `states`, as one flat vector.

    `probabilities` is given at most `size` observations at once.
    """
    import torch

    total = np.zeros(sum(parameter.numel() for parameter in parameters))
    for batch_states, batch_weights in zip(in_batches(states, size), in_batches(weights, size), strict=True):
        with torch.enable_grad():
            observations, masks = policy_inputs(actor, probe, batch_states)
            answers = probabilities(observations, masks)
            weighted_sum = (answers * answers.new_tensor(batch_weights)).sum()
            gradients = torch.autograd.grad(weighted_sum, parameters, materialize_grads=True)
        total += torch.cat([gradient.flatten() for gradient in gradients]).cpu().numpy()
    return total
