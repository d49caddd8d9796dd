"""The Gymnasium ids. Tests hold each limit to `time_limit`, and each threshold to about 5% over T*."""

from typing import Any

import gymnasium as gym

VECTOR_ENTRY_POINT = "rodeo_env.envs.vector:RodeoVectorEnv"
IDS: dict[str, tuple[dict[str, Any], int, float]] = {
    "Rodeo-v0": ({}, 200, -25.0),
    "RodeoSmall-v0": ({"corral": "small"}, 200, -16.0),
    "RodeoLarge-v0": ({"corral": "classic-25"}, 200, -47.5),
    "RodeoKiller-v0": ({"lethal": True}, 200, -29.5),
}

for name, (keywords, limit, threshold) in IDS.items():
    gym.register(
        name,
        entry_point="rodeo_env.envs.single:RodeoEnv",
        vector_entry_point=VECTOR_ENTRY_POINT,
        kwargs=keywords,
        max_episode_steps=limit,
        reward_threshold=threshold,
        # The env checks the order of calls itself, and our tests run the full checker; each wrapper slows a step.
        order_enforce=False,
        disable_env_checker=True,
    )

gym.register("RodeoProcgen-v0", entry_point="rodeo_env.envs.procgen:RodeoProcgenEnv", max_episode_steps=600)
