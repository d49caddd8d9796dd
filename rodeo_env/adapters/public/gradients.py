"""The slope of a weighted sum of a policy's probabilities, by its network's weights or its table's entries."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from rodeo_env.adapters.calling.actor import Actor
from rodeo_env.adapters.calling.policies import MASKS, ByObservation, is_table
from rodeo_env.adapters.calling.queries import BATCH_SIZES, shown_to
from rodeo_env.adapters.inspection.references import reachable
from rodeo_env.adapters.protocol import Critic, Observation
from rodeo_env.adapters.reading.probe import Probe
from rodeo_env.evaluation import Gradient, GroundTruth

if TYPE_CHECKING:
    from torch import Tensor


def gradient_of(actor: Actor, probe: Probe, own: Critic | None, truth: GroundTruth) -> Gradient | None:
    """None for a policy that is neither a table nor a torch network which gives probabilities."""
    if is_table(actor.agent):
        return lambda states, weights: (truth.policy[states] * weights).ravel()
    held = reachable([actor.agent], actor.env.parts)
    parameters = [each for each in held if getattr(each, "requires_grad", False) is True and each.is_leaf]
    if own and own.probabilities:
        return partial(_torch_gradient, actor, probe, own.probabilities, parameters)
    policy = actor.policy
    if not parameters or not isinstance(policy, ByObservation) or policy.names - MASKS or policy.returns_pair:
        return None
    probabilities = partial(_probabilities, policy, actor.batched)
    shown = shown_to(actor, probe, truth.chain.starts[:1].repeat(2))
    if not isinstance(shown[0], np.ndarray) or not probabilities(*shown).requires_grad:
        return None
    return partial(_torch_gradient, actor, probe, probabilities, parameters)


def in_batches(rows: np.ndarray) -> list[np.ndarray]:
    return np.array_split(rows, -(-len(rows) // BATCH_SIZES[-1]))


def _probabilities(policy: ByObservation, batched: bool, shown: np.ndarray, masks: np.ndarray | None) -> "Tensor":
    import torch

    def call(observation: Observation, its_masks: np.ndarray | None) -> "Tensor":
        answer = policy.function(observation, **policy.keywords(None, its_masks, None, None, False))
        return torch.as_tensor(getattr(answer, "probs", answer))

    if batched:
        return call(shown, masks)
    rows = shown.tolist() if shown.ndim == 1 else shown
    return torch.stack([call(row, None if masks is None else masks[at]).ravel() for at, row in enumerate(rows)])


def _torch_gradient(
    actor: Actor,
    probe: Probe,
    probabilities: Callable[[Observation, np.ndarray | None], "Tensor"],
    parameters: list["Tensor"],
    states: np.ndarray,
    weights: np.ndarray,
) -> np.ndarray:
    import torch

    total = np.zeros(sum(each.numel() for each in parameters))
    for part, rows in zip(in_batches(states), in_batches(weights), strict=True):
        with torch.enable_grad():
            chances = probabilities(*shown_to(actor, probe, part))
            slopes = torch.autograd.grad((chances * chances.new_tensor(rows)).sum(), parameters, materialize_grads=True)
        total += torch.cat([slope.flatten() for slope in slopes]).cpu().numpy()
    return total
