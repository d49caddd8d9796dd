"""Tune torch_ppo.py with Optuna, and prune on the exact gap. It has no noise, so luck in scoring prunes no trial."""

from functools import partial
from itertools import count

import gymnasium as gym
import optuna
import torch
import tyro
from torch_ppo import train

import rodeo_env

ENV_ID = "RodeoSmallFeatures-v0"


def objective(trial: optuna.Trial, steps: int) -> float:
    """Train with the trial's settings, and return the final gap. A trial that lags is pruned on the way."""
    env = gym.make(ENV_ID)
    checkpoints = count()

    def score(policy):
        report = rodeo_env.evaluate(env, policy, batched=True)
        trial.report(report.gap, next(checkpoints))
        if trial.should_prune():
            raise optuna.TrialPruned
        return report

    entropy = trial.suggest_float("entropy", 0.003, 1, log=True)
    learning_rate = trial.suggest_float("learning_rate", 1e-4, 3e-2, log=True)
    make_env = partial(gym.make_vec, ENV_ID)
    seed = 100 + trial.number
    policy = train(make_env, seed, steps, score, entropy, learning_rate)
    return rodeo_env.evaluate(env, policy, batched=True).gap


def main(trials: int = 15, steps: int = 300_000) -> None:
    """Search for the entropy bonus and the learning rate with the smallest gap."""
    torch.set_num_threads(1)
    pruner = optuna.pruners.MedianPruner(n_startup_trials=2, n_warmup_steps=5)
    sampler = optuna.samplers.TPESampler(seed=0)
    study = optuna.create_study(sampler=sampler, pruner=pruner)
    study.optimize(partial(objective, steps=steps), trials)
    pruned = len(study.get_trials(states=[optuna.trial.TrialState.PRUNED]))
    print(f"{pruned} of {trials} trials were pruned. The best has a gap of {study.best_value:.2%}: {study.best_params}")
    print("That is the luckiest of many seeds, so train these settings on new seeds before you report them.")


if __name__ == "__main__":
    tyro.cli(main)
