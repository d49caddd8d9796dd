"""The JAX env beside gymnax's CartPole, and its exact score beside an update of Rejax's PPO.

Those two need an older Gymnasium than the pinned one, so `make benchmarks` runs this in an environment of its own.
"""

import runpy
from pathlib import Path

import gymnax
import jax

from rodeo_env.jax import make

from timing import machine, print_header, print_row, race

NUM_ENVS, STEPS = 4096, 200
EXAMPLE = runpy.run_path(str(Path(__file__).parent.parent / "examples" / "rejax_ppo.py"))


def ready(function, *arguments):
    compiled = jax.jit(function)
    return lambda: jax.block_until_ready(compiled(*arguments))


def stepping(env, params):
    """The keys and the actions are drawn beforehand, and the observations and the rewards are all used."""
    keys = jax.random.split(jax.random.key(0), (STEPS, NUM_ENVS))
    actions = jax.random.randint(jax.random.key(1), keys.shape, 0, env.num_actions)

    def run(keys, actions, params):
        def step(state, drawn):
            observation, state, reward, *_ = jax.vmap(env.step, (0, 0, 0, None))(drawn[0], state, drawn[1], params)
            return state, observation.sum() + reward.sum()

        return jax.lax.scan(step, jax.vmap(env.reset, (0, None))(keys[0], params)[1], (keys, actions))

    return ready(run, keys, actions, params)


if __name__ == "__main__":
    print(f"{machine()}, JAX {jax.__version__} on {jax.devices()[0].device_kind}")
    print_header("what", "ours", "peer", "the peer's", "ratio")
    own, peer = race(stepping(*make("Rodeo-v0")), stepping(*gymnax.make("CartPole-v1")))
    rates = [f"{NUM_ENVS * STEPS / each:,.0f}" for each in (own, peer)]
    print_row("4,096 envs, steps a second", rates[0], "gymnax's `CartPole-v1`", rates[1], f"{peer / own:.1f}×")
    env, params = make("Rodeo-v0", observation="features")
    ppo = EXAMPLE["new_ppo"](env, params, 10**6)
    state = ppo.init_state(jax.random.key(0))
    score = ready(
        lambda weights: env.expected_return(EXAMPLE["policy_of"](ppo, weights), params), state.actor_ts.params
    )
    own, peer = race(score, ready(ppo.train_iteration, state))
    what = "the exact score of a 64 × 64 network on `classic`"
    print_row(what, f"{own * 1e3:.0f} ms", "one update of PPO", f"{peer * 1e3:.0f} ms", f"{own / peer:.2f}× as long")
