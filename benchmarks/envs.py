"""The speed of stepping, drawing and starting up, each beside its peer in the same run."""

import sys
from collections.abc import Callable
from pathlib import Path

import gymnasium as gym

import rodeo_env  # noqa: F401  (it registers the ids)

from timing import machine, print_header, print_row, process, race

STEPS = 50_000
FRAMES = 500
NUM_ENVS = 4096
VECTOR_STEPS = 1000
LEVEL_ENVS = 512
LEVEL_STEPS = 50


def stepping(env_id: str, steps: int, render_mode: str | None = None) -> Callable[[], None]:
    """Return a function that plays `steps` random actions in one env, and draws each step if there is a render mode."""
    env = gym.make(env_id, render_mode=render_mode)
    env.action_space.seed(0)
    actions = [int(env.action_space.sample()) for _ in range(steps)]

    def run() -> None:
        env.reset(seed=0)
        for action in actions:
            _, _, terminated, truncated, _ = env.step(action)
            if render_mode:
                env.render()
            if terminated or truncated:
                env.reset()

    return run


def vector_stepping(
    env_id: str, num_envs: int = NUM_ENVS, steps: int = VECTOR_STEPS, mode: str = "vector_entry_point"
) -> Callable[[], None]:
    """Return a function that plays `steps` batches of random actions in a vector env."""
    envs = gym.make_vec(env_id, num_envs, vectorization_mode=mode)
    envs.action_space.seed(0)
    actions = [envs.action_space.sample() for _ in range(steps)]
    envs.reset(seed=0)

    def run() -> None:
        for batch in actions:
            envs.step(batch)

    return run


def print_rates(what: str, peer: str, count: int, times: tuple[float, float]) -> None:
    """Print a row that compares two rates, given the times that we and the peer took for `count` steps or frames."""
    our_time, peer_time = times
    print_row(what, f"{count / our_time:,.0f}", peer, f"{count / peer_time:,.0f}", f"{peer_time / our_time:.1f}×")


def print_start_up() -> None:
    """Print a row that compares a whole `rodeo solve` with importing its two main libraries."""
    rodeo = Path(sys.executable).with_name("rodeo")
    imports = "import gymnasium, numba"
    our_time, peer_time = race(process(rodeo, "solve"), process(sys.executable, "-c", imports))
    print_row(
        "`rodeo solve`, whole process",
        f"{our_time:.2f} s",
        f"`{imports}`",
        f"{peer_time:.2f} s",
        f"{our_time / peer_time:.1f}× as long",
    )


def main() -> None:
    """Print the table."""
    print(f"{machine()}, Gymnasium {gym.__version__}")
    print_header("what", "ours", "peer", "the peer's", "ratio")

    times = race(stepping("Rodeo-v0", STEPS), stepping("FrozenLake-v1", STEPS))
    print_rates("`gym.make`, steps a second", "`FrozenLake-v1`", STEPS, times)

    times = race(vector_stepping("Rodeo-v0"), vector_stepping("CartPole-v1"))
    print_rates("`gym.make_vec`, 4,096 envs, steps a second", "`CartPole-v1`", VECTOR_STEPS * NUM_ENVS, times)

    times = race(
        vector_stepping("RodeoProcgen-v0", LEVEL_ENVS, LEVEL_STEPS),
        vector_stepping("RodeoProcgen-v0", LEVEL_ENVS, LEVEL_STEPS, mode="sync"),
    )
    print_rates("`RodeoProcgen-v0`, 512 envs, steps a second", "`SyncVectorEnv`", LEVEL_STEPS * LEVEL_ENVS, times)

    times = race(stepping("Rodeo-v0", FRAMES, "rgb_array"), stepping("FrozenLake-v1", FRAMES, "rgb_array"))
    print_rates("`rgb_array`, frames a second", "`FrozenLake-v1`", FRAMES, times)

    print_start_up()


if __name__ == "__main__":
    main()
