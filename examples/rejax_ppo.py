"""Rejax's PPO, unchanged, with the exact gap logged from inside its compiled loop.

Rejax needs an older Gymnasium than our pinned one, so give it an environment of its own: pip install rejax ".[jax]"
"""

import jax
import tyro
from rejax import PPO

from rodeo_env.jax import make


def policy_of(ppo, weights, is_greedy=False):
    """Return the actor as a function from one observation to the probability of each action."""

    def policy(observation):
        logits = ppo.actor.apply(weights, observation[None], method="_action_dist").logits[0]
        if is_greedy:
            return jax.nn.one_hot(logits.argmax(), len(logits))
        return jax.nn.softmax(logits)

    return policy


def new_ppo(env, params, steps):
    """Set up Rejax's PPO to train for this many steps, with an evaluation after each tenth."""
    return PPO.create(
        env=env,
        env_params=params,
        total_timesteps=steps,
        eval_freq=steps // 10,
        learning_rate=2e-3,
        gae_lambda=0.3,
        ent_coef=0.05,
        num_epochs=4,
        normalize_rewards=True,
    )


def print_gap(steps, gap):
    print(f"{int(steps):>10,} steps: gap {gap:.3%}", flush=True)


def main(corral: str = "small", steps: int = 1_000_000, seed: int = 0) -> None:
    """Train PPO, and print the exact gap of its greedy moves as it learns."""
    env, params = make("Rodeo-v0", corral=corral, observation="features", random_start=True)
    eval_env, eval_params = make("Rodeo-v0", corral=corral, observation="features")  # from the corral's own start
    best_return = eval_env.best_return(eval_params)

    def log_gap(ppo, state, key):
        policy = policy_of(ppo, state.actor_ts.params, is_greedy=True)
        gap = eval_env.expected_return(policy, eval_params) / best_return - 1
        jax.debug.callback(print_gap, state.global_step, gap, ordered=True)
        return gap

    ppo = new_ppo(env, params, steps).replace(eval_callback=log_gap)
    train = jax.jit(ppo.train)
    jax.block_until_ready(train(jax.random.key(seed)))


if __name__ == "__main__":
    tyro.cli(main)
