"""A MaskablePPO policy that rates each move with one small network, from `move_features`."""

from itertools import pairwise
from typing import Any

from sb3_contrib.common.maskable.policies import MaskableActorCriticPolicy
from stable_baselines3.common.type_aliases import Schedule
from torch import Tensor, nn

BLOCKED_LOGIT = -1e8  # as in sb3-contrib


class MoveRater(nn.Module):
    """Gives each open move a logit and a value. A position's value is their mean under the policy."""

    def __init__(self, n_features: int, widths: list[int], activation: type[nn.Module]) -> None:
        super().__init__()
        self.n_features = n_features
        sizes = [n_features, *widths]
        self.layers = nn.Sequential()
        for inputs, outputs in pairwise(sizes):
            self.layers.extend([_linear(inputs, outputs, gain=2**0.5), activation()])
        self.layers.append(_linear(sizes[-1], 2, gain=0.01))

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """The logits and the values, for features of shape (positions, actions × `n_features`)."""
        rows = features.reshape(-1, self.n_features)
        is_open = rows[:, 0] > 0
        kept = is_open.nonzero()[:, 0]  # blocked moves cost no arithmetic
        ratings = rows.new_zeros(len(rows), 2).index_copy(0, kept, self.layers(rows.index_select(0, kept)))
        shape = len(features), features.shape[1] // self.n_features
        logits, values = ratings.view(*shape, 2).unbind(dim=2)
        # Detached, so that the value loss cannot lower itself by changing the policy.
        probabilities = logits.detach().masked_fill(~is_open.view(shape), BLOCKED_LOGIT).softmax(dim=1)
        return logits, (probabilities * values).sum(dim=1, keepdim=True)

    def forward_actor(self, features: Tensor) -> Tensor:
        return self.forward(features)[0]

    def forward_critic(self, features: Tensor) -> Tensor:
        return self.forward(features)[1]


class MovePolicy(MaskableActorCriticPolicy):
    """For observations of shape (actions, features). `net_arch` is a list of the hidden layers' widths."""

    mlp_extractor: Any
    action_net: Any
    value_net: Any

    def _build(self, lr_schedule: Schedule) -> None:
        if not isinstance(self.net_arch, list):
            raise ValueError(f"the actor and the critic share their layers, so net_arch is a list, not {self.net_arch}")
        assert self.observation_space.shape is not None
        self.mlp_extractor = MoveRater(self.observation_space.shape[1], self.net_arch, self.activation_fn)
        self.action_net = self.value_net = nn.Identity()
        keywords: dict[str, Any] = {"lr": lr_schedule(1), **self.optimizer_kwargs}
        self.optimizer = self.optimizer_class(self.parameters(), **keywords)


def _linear(inputs: int, outputs: int, gain: float) -> nn.Linear:
    layer = nn.Linear(inputs, outputs)
    MaskableActorCriticPolicy.init_weights(layer, gain)
    return layer
