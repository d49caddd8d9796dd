"""Plain play. A score is the mean of what this loop gives, and everything that plays an episode runs it."""

from collections.abc import Iterator
from typing import Any


def play(env: Any, actor: Any, seed: int | None = None) -> Iterator[tuple[Any, Any, Any]]:
    """One episode. After each step it yields the policy's answer, the action, and the next observation."""
    observation, _ = env.reset(seed=seed)
    state = actor.initial_state()
    is_over = False
    while not is_over:
        answer, state = actor.act(observation, state)
        action = actor.draw(answer)  # the answer is an action, or the probability of each
        observation, _, terminated, truncated, _ = env.step(action)
        is_over = terminated or truncated
        yield answer, action, observation
