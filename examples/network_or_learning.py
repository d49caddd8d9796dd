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
    env, train_params = make("Rodeo-v0", corral=corral, observation="features", random_start=True)
    _, eval_params = make("Rodeo-v0", corral=corral, observation="features")  # from the corral's own start
    best_return = env.best_return(eval_params)
    ppo = new_ppo(env, train_params, steps).replace(eval_callback=lambda *_: 0)
    learning_rate = optax.linear_schedule(1e-2, 5e-4, updates // 2, transition_begin=updates // 2)
    optimiser = optax.chain(optax.clip_by_global_norm(1.0), optax.adam(learning_rate, b2=0.99))

    def loss(weights, update_index):
        """Return the negative of the exact return, less a bonus for entropy that fades as training goes on."""
        # New positions each time, or the network would learn to be unsure in just those.
        keys = jax.random.split(jax.random.key(update_index), 512)
        observations, _ = jax.vmap(env.reset, (0, None))(keys, train_params)
        policy = policy_of(ppo, weights)
        probabilities = jax.vmap(policy)(observations)
        entropy = -(probabilities * jnp.log(probabilities + 1e-9)).sum(axis=1).mean()
        entropy_weight = ENTROPY_COST * (1 - update_index / updates) ** 2
        return -env.expected_return(policy, train_params) - entropy_weight * entropy

    def update(carry, update_index):
        weights, optimiser_state = carry
        gradient = jax.grad(loss)(weights, update_index)
        changes, optimiser_state = optimiser.update(gradient, optimiser_state)
        weights = optax.apply_updates(weights, changes)
        return (weights, optimiser_state), None

    def train_by_exact_gradient(key):
        weights = ppo.init_state(key).actor_ts.params
        carry = (weights, optimiser.init(weights))
        (weights, _), _ = jax.lax.scan(update, carry, jnp.arange(updates))
        return weights

    def train_by_ppo(key):
        state, _ = ppo.train(key)
        return state.actor_ts.params

    def gaps_after(train):
        """Train a network from each seed, and return the gaps of their greedy moves."""

        @jax.jit
        def train_and_score(key):
            policy = policy_of(ppo, train(key), is_greedy=True)
            return env.expected_return(policy, eval_params)

        returns = [train_and_score(jax.random.key(seed)) for seed in range(seeds)]
        return [max(0.0, float(expected_return / best_return - 1)) for expected_return in returns]

    for name, train in (("PPO", train_by_ppo), ("the exact gradient", train_by_exact_gradient)):
        gaps = gaps_after(train)
        print(f"{name}: median gap {statistics.median(gaps):.3%}, from {min(gaps):.3%} to {max(gaps):.3%}", flush=True)
    print(
        "A low gap by the exact gradient proves that this network can hold a policy so good: what PPO lacks is then "
        "down to its learning. A high one proves nothing, since the ascent may have stopped at a local optimum."
    )


if __name__ == "__main__":
    tyro.cli(main)
