"""The JAX env beside gymnax's CartPole, and its exact score beside an update of Rejax's PPO.

Those two need an older Gymnasium than the pinned one, so `make benchmarks` runs this in an environment of its own.
"""

import runpy
from pathlib import Path

import gymnax
import jax

from rodeo_env.jax import make

from timing import machine, print_header, print_row, race

NUM_ENVS = 4096
STEPS = 200
EXAMPLE = runpy.run_path(str(Path(__file__).parent.parent / "examples" / "rejax_ppo.py"))


def jitted_call(function, *arguments):
    """Return a function that runs the compiled `function` on the arguments, and waits for the result."""
    compiled = jax.jit(function)
    return lambda: jax.block_until_ready(compiled(*arguments))


def stepping(env, params):
    """Return a function that plays `STEPS` batches of random actions in `NUM_ENVS` envs.

    The keys and the actions are drawn beforehand. The observations and the rewards are all used, so that the compiler
    cannot leave them out.
    """
    keys = jax.random.split(jax.random.key(0), (STEPS, NUM_ENVS))
    actions = jax.random.randint(jax.random.key(1), keys.shape, 0, env.num_actions)
    reset_all = jax.vmap(env.reset, (0, None))
    step_all = jax.vmap(env.step, (0, 0, 0, None))

    def run(keys, actions, params):
        def step(state, inputs):
            step_keys, step_actions = inputs
            observation, state, reward, *_ = step_all(step_keys, state, step_actions, params)
            return state, observation.sum() + reward.sum()

        _, first_state = reset_all(keys[0], params)
        return jax.lax.scan(step, first_state, (keys, actions))

    return jitted_call(run, keys, actions, params)


def print_stepping() -> None:
    """Print a row that compares the env's speed with CartPole's."""
    our_time, peer_time = race(stepping(*make("Rodeo-v0")), stepping(*gymnax.make("CartPole-v1")))
    print_row(
        "4,096 envs, steps a second",
        f"{NUM_ENVS * STEPS / our_time:,.0f}",
        "gymnax's `CartPole-v1`",
        f"{NUM_ENVS * STEPS / peer_time:,.0f}",
        f"{peer_time / our_time:.1f}×",
    )


def print_scoring() -> None:
    """Print a row that compares the time for a network's exact score with that for one update of it."""
    env, params = make("Rodeo-v0", observation="features")
    ppo = EXAMPLE["new_ppo"](env, params, 10**6)
    state = ppo.init_state(jax.random.key(0))

    def score(weights):
        policy = EXAMPLE["policy_of"](ppo, weights)
        return env.expected_return(policy, params)

    our_time, peer_time = race(jitted_call(score, state.actor_ts.params), jitted_call(ppo.train_iteration, state))
    print_row(
        "the exact score of a 64 × 64 network on `classic`",
        f"{our_time * 1e3:.0f} ms",
        "one update of PPO",
        f"{peer_time * 1e3:.0f} ms",
        f"{our_time / peer_time:.2f}× as long",
    )


if __name__ == "__main__":
    print(f"{machine()}, JAX {jax.__version__} on {jax.devices()[0].device_kind}")
    print_header("what", "ours", "peer", "the peer's", "ratio")
    print_stepping()
    print_scoring()
