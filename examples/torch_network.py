"""Train a plain PyTorch network by Q-learning on the vector env, and score it exactly."""

import gymnasium as gym
import numpy as np
import torch
import tyro

import rodeo_env

NUM_ENVS = 256
GAMMA = 0.95
EPSILON = 0.3
REWARD_SCALE = 0.1


def main(updates: int = 6000) -> None:
    """Train on the small corral.

    Args:
        updates: Gradient steps, each on one step of every env.
    """
    torch.manual_seed(0)
    torch.set_num_threads(1)
    envs = gym.make_vec("RodeoSmall-v0", NUM_ENVS, observation="features", random_start=True, max_episode_steps=30)
    n_inputs = envs.single_observation_space.shape[0]
    n_actions = envs.single_action_space.n
    network = torch.nn.Sequential(
        torch.nn.Linear(n_inputs, 128),
        torch.nn.LayerNorm(128),
        torch.nn.ReLU(),
        torch.nn.Linear(128, 128),
        torch.nn.LayerNorm(128),
        torch.nn.ReLU(),
        torch.nn.Linear(128, n_actions),
    )
    optimiser = torch.optim.Adam(network.parameters(), 3e-3)
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1.0, 0.0, updates)

    observations, _ = envs.reset(seed=0)
    restarting = np.zeros(NUM_ENVS, bool)
    for _ in range(updates):
        q_values = network(torch.from_numpy(observations))
        explores = torch.rand(NUM_ENVS) < EPSILON
        random_actions = torch.randint(n_actions, (NUM_ENVS,))
        actions = torch.where(explores, random_actions, q_values.argmax(1))
        observations, rewards, terminated, truncated, _ = envs.step(actions.numpy())

        with torch.no_grad():
            next_values = network(torch.from_numpy(observations)).amax(1) * torch.from_numpy(~terminated)
        targets = REWARD_SCALE * torch.from_numpy(rewards) + GAMMA * next_values
        errors = q_values[torch.arange(NUM_ENVS), actions] - targets
        loss = errors[~restarting].square().sum() / NUM_ENVS  # the step after an ending is only a reset
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()
        restarting = terminated | truncated

    def policy(batch: np.ndarray) -> torch.Tensor:
        return network(torch.from_numpy(batch)).argmax(1)

    eval_env = gym.make("RodeoSmall-v0", observation="features")
    report = rodeo_env.evaluate(eval_env, policy, batched=True)
    print(f"gap {report.gap:.1%}: {report.capped_rounds:.2f} rounds against {report.best_capped_rounds:.2f}")


if __name__ == "__main__":
    tyro.cli(main)
