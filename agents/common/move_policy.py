"""A MaskablePPO policy that rates each move with one small network, from `move_features`."""

import sys
from itertools import pairwise
from typing import Any

import cloudpickle
from sb3_contrib.common.maskable.policies import MaskableActorCriticPolicy
from stable_baselines3.common.type_aliases import Schedule
from torch import Tensor, nn

BLOCKED_LOGIT = -1e8  # as in sb3-contrib

# A saved model then holds these classes and not just their names, so it loads where Rodeo is not installed.
cloudpickle.register_pickle_by_value(sys.modules[__name__])


class MoveRater(nn.Module):
    """A network that gives each open move a logit and a value. A position's value is their mean under the policy."""

    def __init__(self, n_features: int, widths: list[int], activation: type[nn.Module]) -> None:
        super().__init__()
        self.n_features = n_features
        sizes = [n_features, *widths]
        self.layers = nn.Sequential()
        for inputs, outputs in pairwise(sizes):
            self.layers.extend([_linear(inputs, outputs, gain=2**0.5), activation()])
        self.layers.append(_linear(sizes[-1], 2, gain=0.01))

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """Return the moves' logits and the positions' values, for features of shape (positions, actions × features)."""
        rows = features.reshape(-1, self.n_features)
        is_open = rows[:, 0] > 0  # `move_features` begins an open move's row with 1, and leaves a blocked one's zero
        # Only the open moves go through the network, so that blocked ones cost no arithmetic.
        open_indices = is_open.nonzero()[:, 0]
        open_ratings = self.layers(rows.index_select(0, open_indices))
        ratings = rows.new_zeros(len(rows), 2).index_copy(0, open_indices, open_ratings)
        n_actions = features.shape[1] // self.n_features
        shape = (len(features), n_actions)
        logits, move_values = ratings.view(*shape, 2).unbind(dim=2)
        # Detached, so that the value loss cannot lower itself by changing the policy.
        masked_logits = logits.detach().masked_fill(~is_open.view(shape), BLOCKED_LOGIT)
        probabilities = masked_logits.softmax(dim=1)
        position_values = (probabilities * move_values).sum(dim=1, keepdim=True)
        return logits, position_values

    def forward_actor(self, features: Tensor) -> Tensor:
        """Return the logit of each move. A blocked move's is 0, and is left for the caller to mask."""
        return self.forward(features)[0]

    def forward_critic(self, features: Tensor) -> Tensor:
        """Return the value of each position."""
        return self.forward(features)[1]


class MovePolicy(MaskableActorCriticPolicy):
    """A policy whose actor and critic are one `MoveRater`, for observations of shape (actions, features).

    `net_arch` is a list of the hidden layers' widths.
    """

    mlp_extractor: Any
    action_net: Any
    value_net: Any

    def _build(self, lr_schedule: Schedule) -> None:
        if not isinstance(self.net_arch, list):
            raise ValueError(
                f"the actor and the critic share their layers, so net_arch must be a list, not {self.net_arch}"
            )
        assert self.observation_space.shape is not None
        n_features = self.observation_space.shape[1]
        self.mlp_extractor = MoveRater(n_features, self.net_arch, self.activation_fn)
        # The rater's outputs are the logits and the value already.
        self.action_net = self.value_net = nn.Identity()
        keywords: dict[str, Any] = {"lr": lr_schedule(1), **self.optimizer_kwargs}
        self.optimizer = self.optimizer_class(self.parameters(), **keywords)


def _linear(inputs: int, outputs: int, gain: float) -> nn.Linear:
    """Return a linear layer with orthogonal weights."""
    layer = nn.Linear(inputs, outputs)
    MaskableActorCriticPolicy.init_weights(layer, gain)
    return layer
