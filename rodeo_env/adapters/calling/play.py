"""Plain play: the loop that defines a score. Everything that plays an episode with a user's policy runs it."""

from collections.abc import Iterator

from rodeo_env.adapters.calling.actor import Actor
from rodeo_env.adapters.protocol import EnvAction, Observation
from rodeo_env.adapters.reading.answers import Answers


def play(actor: Actor, seed: int | None = None) -> Iterator[tuple[Answers, EnvAction, Observation]]:
    """Reset the actor's env, and play one episode in each of its first `actor.width` members.

    The agent is reset too, if `actor.reset` is set. The record is left in `actor.env.episodes`.

    Yields:
        After each step: the policy's answers, the action that the env was given, and the next observation.
    """
    env = actor.env
    observation, _ = env.reset(actor.width, seed)
    if actor.reset:
        actor.reset()
    memory = None
    is_over = False
    while not is_over:
        answers, memory = actor.act(observation, memory)
        action = actor.draw(answers)  # an answer is an action, or the probability of each
        observation, _, terminated, truncated, _ = env.step(action)
        is_over = terminated or truncated
        yield answers, action, observation
