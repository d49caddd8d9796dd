"""Stepping, drawing and starting up, each beside its peer in the same run."""

import sys
from collections.abc import Callable
from pathlib import Path

import gymnasium as gym

import rodeo_env  # noqa: F401  (it registers the ids)

from timing import machine, print_header, print_row, process, race

STEPS, FRAMES, VECTOR_STEPS, NUM_ENVS = 50_000, 500, 1000, 4096
LEVEL_ENVS, LEVEL_STEPS = 512, 50


def stepping(env_id: str, steps: int, render_mode: str | None = None) -> Callable[[], None]:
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
    env_id: str, count: int = NUM_ENVS, steps: int = VECTOR_STEPS, mode: str = "vector_entry_point"
) -> Callable[[], None]:
    envs = gym.make_vec(env_id, count, vectorization_mode=mode)
    envs.action_space.seed(0)
    actions = [envs.action_space.sample() for _ in range(steps)]
    envs.reset(seed=0)

    def run() -> None:
        for batch in actions:
            envs.step(batch)

    return run


def print_rates(what: str, peer: str, count: int, times: tuple[float, float]) -> None:
    own, theirs = times
    print_row(what, f"{count / own:,.0f}", peer, f"{count / theirs:,.0f}", f"{theirs / own:.1f}×")


if __name__ == "__main__":
    print(f"{machine()}, Gymnasium {gym.__version__}")
    print_header("what", "ours", "peer", "the peer's", "ratio")
    times = race(stepping("Rodeo-v0", STEPS), stepping("FrozenLake-v1", STEPS))
    print_rates("`gym.make`, steps a second", "`FrozenLake-v1`", STEPS, times)
    times = race(vector_stepping("Rodeo-v0"), vector_stepping("CartPole-v1"))
    print_rates("`gym.make_vec`, 4,096 envs, steps a second", "`CartPole-v1`", VECTOR_STEPS * NUM_ENVS, times)
    times = race(
        *(vector_stepping("RodeoProcgen-v0", LEVEL_ENVS, LEVEL_STEPS, mode) for mode in ("vector_entry_point", "sync"))
    )
    print_rates("`RodeoProcgen-v0`, 512 envs, steps a second", "`SyncVectorEnv`", LEVEL_STEPS * LEVEL_ENVS, times)
    times = race(stepping("Rodeo-v0", FRAMES, "rgb_array"), stepping("FrozenLake-v1", FRAMES, "rgb_array"))
    print_rates("`rgb_array`, frames a second", "`FrozenLake-v1`", FRAMES, times)
    imports = "import gymnasium, numba"
    own, theirs = race(
        process(Path(sys.executable).with_name("rodeo"), "solve"), process(sys.executable, "-c", imports)
    )
    print_row(
        "`rodeo solve`, whole process",
        f"{own:.2f} s",
        f"`{imports}`",
        f"{theirs:.2f} s",
        f"{own / theirs:.1f}× as long",
    )
