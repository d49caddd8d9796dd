"""Plain play. A score is the mean of what this loop gives, and everything that plays an episode runs it."""

from collections.abc import Iterator

from rodeo_env.adapters.calling.actor import Actor
from rodeo_env.adapters.protocol import EnvAction, Observation
from rodeo_env.adapters.reading.answers import Answers


def play(actor: Actor, seed: int | None = None) -> Iterator[tuple[Answers, EnvAction, Observation]]:
    """One episode. After each step it yields the policy's answers, the action, and the next observation."""
    env = actor.env
    observation, _ = env.reset(actor.width, seed)
    if actor.reset:
        actor.reset()
    memory, is_over = None, False
    while not is_over:
        answers, memory = actor.act(observation, memory)
        action = actor.draw(answers)  # an answer is an action, or the probability of each
        observation, _, terminated, truncated, _ = env.step(action)
        is_over = terminated or truncated
        yield answers, action, observation
