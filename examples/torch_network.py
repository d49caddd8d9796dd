"""Train a plain PyTorch network by Q-learning on the vector env, and score it exactly."""

import gymnasium as gym
import numpy as np
import torch
import tyro

import rodeo_env

NUM_ENVS, GAMMA, EPSILON = 256, 0.95, 0.3


def main(updates: int = 6000) -> None:
    """Train on the small corral.

    Args:
        updates: Gradient steps, each on one step of every env.
    """
    torch.manual_seed(0)
    torch.set_num_threads(1)
    envs = gym.make_vec("RodeoSmall-v0", NUM_ENVS, observation="features", random_start=True, max_episode_steps=30)
    inputs, actions = envs.single_observation_space.shape[0], envs.single_action_space.n
    network = torch.nn.Sequential(
        torch.nn.Linear(inputs, 128), torch.nn.LayerNorm(128), torch.nn.ReLU(),
        torch.nn.Linear(128, 128), torch.nn.LayerNorm(128), torch.nn.ReLU(),
        torch.nn.Linear(128, actions),
    )  # fmt: skip
    optimiser = torch.optim.Adam(network.parameters(), 3e-3)
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1.0, 0.0, updates)

    observations, restarting = envs.reset(seed=0)[0], np.zeros(NUM_ENVS, bool)
    for _ in range(updates):
        values = network(torch.from_numpy(observations))
        moves = torch.where(torch.rand(NUM_ENVS) < EPSILON, torch.randint(actions, (NUM_ENVS,)), values.argmax(1))
        observations, rewards, terminated, truncated, _ = envs.step(moves.numpy())
        with torch.no_grad():
            onward = network(torch.from_numpy(observations)).amax(1) * torch.from_numpy(~terminated)
        errors = values[torch.arange(NUM_ENVS), moves] - (0.1 * torch.from_numpy(rewards) + GAMMA * onward)
        optimiser.zero_grad()
        errors[~restarting].square().sum().div(NUM_ENVS).backward()  # the step after an ending is only a reset
        optimiser.step()
        schedule.step()
        restarting = terminated | truncated

    def policy(batch: np.ndarray) -> torch.Tensor:
        return network(torch.from_numpy(batch)).argmax(1)

    report = rodeo_env.evaluate(gym.make("RodeoSmall-v0", observation="features"), policy)
    print(f"gap {report.gap:.1%}: {report.capped_rounds:.2f} rounds against {report.best_capped_rounds:.2f}")


if __name__ == "__main__":
    tyro.cli(main)
