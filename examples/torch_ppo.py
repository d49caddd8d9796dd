"""PPO in plain torch, as a training script: rodeo compare --corral small --agents examples/torch_ppo.py --steps 5e5

Rodeo hands it the budget as `steps`, and `score`, which adds a point to its curve. Its other keywords can be swept,
as in --sweep entropy=0.01,0.1,0.3.
"""

import numpy as np
import torch
from torch import nn

observation = "features"  # Rodeo reads this, and `make_env` then makes envs with that observation
batched = True  # the policy answers each row of a batch by itself, so it can be scored in large batches

NUM_ENVS = 128
ROLLOUT_STEPS = 16  # of each env, between updates
BATCH_SIZE = 512
EPOCHS = 3
CURVE_POINTS = 20
DISCOUNT = 0.99
CLIP = 0.2
REWARD_SCALE = 0.05


def network(inputs, outputs):
    """Build a perceptron with two hidden layers."""
    return nn.Sequential(nn.Linear(inputs, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, outputs))


def rollouts(envs, actor, critic, seed):
    """Yield rollouts for ever, each as tensors of observations, actions, log-probabilities, targets and advantages."""
    observations = torch.as_tensor(envs.reset(seed=seed)[0])
    restarting = np.zeros(NUM_ENVS, bool)
    while True:
        transitions = []
        with torch.no_grad():
            for _ in range(ROLLOUT_STEPS):
                distribution = torch.distributions.Categorical(logits=actor(observations))
                actions = distribution.sample()
                next_observations, rewards, terminated, truncated, _ = envs.step(actions.numpy())
                next_observations = torch.as_tensor(next_observations)

                # One-step targets, since the bull's randomness swamps a longer sum. A time limit is no ending.
                future = DISCOUNT * critic(next_observations)[:, 0] * torch.as_tensor(~terminated)
                targets = REWARD_SCALE * torch.as_tensor(rewards, dtype=torch.float32) + future
                advantages = targets - critic(observations)[:, 0]

                # The step after an episode's end only resets, so it is left out.
                columns = (observations, actions, distribution.log_prob(actions), targets, advantages)
                transitions.append([column[~restarting] for column in columns])
                observations = next_observations
                restarting = terminated | truncated
        yield [torch.cat(column) for column in zip(*transitions, strict=True)]


def learn_from(rollout, actor, critic, optimiser, entropy_weight):
    """Take a few epochs of gradient steps on PPO's loss over one rollout."""
    observations, actions, old_log_probs, targets, advantages = rollout
    advantages = (advantages - advantages.mean()) / (advantages.std() + 1e-8)
    for _ in range(EPOCHS):
        for batch in torch.randperm(len(actions)).split(BATCH_SIZE):
            distribution = torch.distributions.Categorical(logits=actor(observations[batch]))
            ratio = (distribution.log_prob(actions[batch]) - old_log_probs[batch]).exp()
            advantage = advantages[batch]
            surrogate = torch.minimum(ratio * advantage, ratio.clamp(1 - CLIP, 1 + CLIP) * advantage)
            value_error = critic(observations[batch])[:, 0] - targets[batch]
            loss = (value_error.square() - surrogate - entropy_weight * distribution.entropy()).mean()
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()


def train(make_env, seed, steps, score, entropy=0.2, learning_rate=3e-3):
    """Train for about `steps` steps, and return the greedy policy. The learning rate and the entropy bonus fade."""
    torch.manual_seed(seed)
    envs = make_env(num_envs=NUM_ENVS, random_start=True)
    n_inputs = envs.single_observation_space.shape[0]
    actor = network(n_inputs, int(envs.single_action_space.n))
    critic = network(n_inputs, 1)
    optimiser = torch.optim.Adam([*actor.parameters(), *critic.parameters()])

    @torch.no_grad()
    def greedy(observations):
        return actor(torch.as_tensor(observations)).argmax(-1)

    updates = max(1, steps // (NUM_ENVS * ROLLOUT_STEPS))
    updates_per_point = max(1, updates // CURVE_POINTS)
    experience = rollouts(envs, actor, critic, seed)
    for update in range(updates):
        remaining = 1 - update / updates
        optimiser.param_groups[0]["lr"] = learning_rate * remaining
        learn_from(next(experience), actor, critic, optimiser, entropy * remaining**2)
        if (update + 1) % updates_per_point == 0:
            score(greedy)
    return greedy


policy = train
