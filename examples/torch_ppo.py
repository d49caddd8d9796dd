"""PPO in plain torch, as a training script: rodeo compare --corral small --agents examples/torch_ppo.py --steps 5e5

Rodeo hands it the budget as `steps`, and `score`, which adds a point to its curve. Its other keywords can be swept,
as in --sweep entropy=0.01,0.1,0.3.
"""

import numpy as np
import torch
from torch import nn

observation = "features"
ENVS, ROLLOUT, BATCH, EPOCHS, SCORES = 128, 16, 512, 3, 20
DISCOUNT, CLIP, REWARD_SCALE = 0.99, 0.2, 0.05


def network(inputs, outputs):
    return nn.Sequential(nn.Linear(inputs, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, outputs))


def train(make_env, seed, steps, score, entropy=0.2, learning_rate=3e-3):
    torch.manual_seed(seed)
    envs = make_env(num_envs=ENVS, random_start=True)
    inputs, actions = envs.single_observation_space.shape[0], int(envs.single_action_space.n)
    actor, critic = network(inputs, actions), network(inputs, 1)
    optimiser = torch.optim.Adam([*actor.parameters(), *critic.parameters()])

    @torch.no_grad()
    def greedy(features):
        return actor(torch.as_tensor(features)).argmax(-1)

    seen, restarts = torch.as_tensor(envs.reset(seed=seed)[0]), np.zeros(ENVS, bool)
    updates = max(1, steps // (ENVS * ROLLOUT))
    for update in range(updates):
        rollout = []
        with torch.no_grad():
            for _ in range(ROLLOUT):
                choice = torch.distributions.Categorical(logits=actor(seen))
                chosen = choice.sample()
                onward, rewards, terminated, truncated, _ = envs.step(chosen.numpy())
                onward = torch.as_tensor(onward)
                # One-step targets, since the bull's luck swamps a longer sum. A time limit is no ending.
                future = DISCOUNT * critic(onward)[:, 0] * torch.as_tensor(~terminated)
                targets = REWARD_SCALE * torch.as_tensor(rewards, dtype=torch.float32) + future
                step = seen, chosen, choice.log_prob(chosen), targets, targets - critic(seen)[:, 0]
                rollout.append([each[~restarts] for each in step])  # the step after an episode's end only resets
                seen, restarts = onward, terminated | truncated
        features, chosen, before, targets, advantages = map(torch.cat, zip(*rollout, strict=True))
        advantages = (advantages - advantages.mean()) / (advantages.std() + 1e-8)

        remaining = 1 - update / updates
        optimiser.param_groups[0]["lr"] = learning_rate * remaining
        for _ in range(EPOCHS):
            for batch in torch.randperm(len(chosen)).split(BATCH):
                choice = torch.distributions.Categorical(logits=actor(features[batch]))
                ratio, advantage = (choice.log_prob(chosen[batch]) - before[batch]).exp(), advantages[batch]
                gain = torch.minimum(ratio * advantage, ratio.clamp(1 - CLIP, 1 + CLIP) * advantage)
                error = critic(features[batch])[:, 0] - targets[batch]
                optimiser.zero_grad()
                (error.square() - gain - entropy * remaining**2 * choice.entropy()).mean().backward()
                optimiser.step()
        if (update + 1) % max(1, updates // SCORES) == 0:
            score(greedy)
    return greedy


policy = train
