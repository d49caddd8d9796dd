"""Is the network or the learning to blame? Train one network by Rejax's PPO, and again by the exact gradient.

It runs in the same environment as rejax_ppo.py.
"""

import statistics

import jax
import jax.numpy as jnp
import optax
import tyro
from rejax_ppo import new_ppo, policy_of

from rodeo_env.jax import make

ENTROPY_COST = 10.0  # in rounds, at first; without it the ascent settles on the first lure that works


def main(corral: str = "small", steps: int = 500_000, updates: int = 2000, seeds: int = 3) -> None:
    """Print the gap of the network's greedy moves after each kind of training.

    Args:
        corral: A built-in name or a file.
        steps: PPO's budget.
        updates: How many exact gradients are taken.
        seeds: How many networks are trained in each way.
    """
    env, anywhere = make("Rodeo-v0", corral=corral, observation="features", random_start=True)
    params = make("Rodeo-v0", corral=corral, observation="features")[1]
    ppo, best = new_ppo(env, anywhere, steps).replace(eval_callback=lambda *_: 0), env.best_return(params)
    rate = optax.linear_schedule(1e-2, 5e-4, updates // 2, transition_begin=updates // 2)
    optimiser = optax.chain(optax.clip_by_global_norm(1.0), optax.adam(rate, b2=0.99))

    def loss(weights, number):
        # New positions each time, or the network would learn to be unsure in just those.
        sample = jax.vmap(env.reset, (0, None))(jax.random.split(jax.random.key(number), 512), anywhere)[0]
        policy = policy_of(ppo, weights)
        chances = jax.vmap(policy)(sample)
        entropy = -(chances * jnp.log(chances + 1e-9)).sum(axis=1).mean()
        return -env.expected_return(policy, anywhere) - ENTROPY_COST * (1 - number / updates) ** 2 * entropy

    def update(carried, number):
        weights, moments = carried
        changes, moments = optimiser.update(jax.grad(loss)(weights, number), moments)
        return (optax.apply_updates(weights, changes), moments), None

    def by_ascent(key):
        weights = ppo.init_state(key).actor_ts.params
        return jax.lax.scan(update, (weights, optimiser.init(weights)), jnp.arange(updates))[0][0]

    def by_ppo(key):
        return ppo.train(key)[0].actor_ts.params

    for name, train in (("PPO", by_ppo), ("the exact gradient", by_ascent)):
        score = jax.jit(lambda key, train=train: env.expected_return(policy_of(ppo, train(key), True), params))
        gaps = [max(0.0, float(score(jax.random.key(seed)) / best - 1)) for seed in range(seeds)]
        print(f"{name}: median gap {statistics.median(gaps):.3%}, from {min(gaps):.3%} to {max(gaps):.3%}", flush=True)
    print(
        "A low gap by the exact gradient proves that this network can hold a policy so good: what PPO lacks is then "
        "down to its learning. A high one proves nothing, since the ascent may have stopped at a local optimum."
    )


if __name__ == "__main__":
    tyro.cli(main)
