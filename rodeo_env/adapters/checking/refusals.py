"""The error for a policy that gave two answers for one observation, with its likely cause and a remedy."""

import numpy as np

from rodeo_env.adapters.calling.actor import Actor
from rodeo_env.adapters.checking.env_checks import Step, require_no_draws
from rodeo_env.adapters.inspection.generators import DrawWatcher
from rodeo_env.adapters.inspection.references import layers_in_training, reachable
from rodeo_env.adapters.reading.batches import shortened
from rodeo_env.adapters.reading.probe import Probe
from rodeo_env.evaluation import RESEED_COPY
from rodeo_env.utils import NotExactError

NO_DRAWS = "return the probabilities of the actions in place of drawing one, or act greedily, with no random choice"
SIMULATE_IT = "call `simulate` with the same arguments"


def mismatch_error(actor: Actor, probe: Probe, state: int, watcher: DrawWatcher, played: list[Step]) -> NotExactError:
    """Return the error to raise for a policy that made two different moves in one state.

    The policy is refused in any case, and what is inspected here only chooses the message. The env is reset, and may be
    stepped. If its wrappers turn out to draw random numbers, an error that blames them is raised at once.

    Args:
        actor: The actor whose policy is refused.
        probe: A probe of the actor's env.
        state: The state in which the policy's moves differed.
        watcher: The watcher of the generators that the policy or the env could draw from.
        played: Some steps of plain play, whose actions are used to test the env.
    """
    states = np.array([state])
    used_generators = watcher.drawn_from()
    if used_generators:
        require_no_draws(probe, states, [step.action for step in played])
    [observation], _ = probe.observe(states)
    evidence = f"it gave two answers for the observation {shortened(observation)}"

    if actor.env.copies:
        return NotExactError(
            f"the policy samples from a copy of the env: {evidence}",
            f"{RESEED_COPY}, and call `simulate`",
            "plan with `env.unwrapped.P` in place of sampling",
        )
    if not used_generators:
        return _memory_error(actor, evidence)
    if actor.reset:  # probabilities for each round could not say what it draws once for a whole episode
        return NotExactError(
            f"the policy samples, or has memory: {evidence}",
            SIMULATE_IT,
            f"{NO_DRAWS}; and {NotExactError.BY_POSITION}",
        )
    held = reachable([actor.agent], stops=actor.env.parts)
    dropouts = layers_in_training(held, "_DropoutNd")
    if dropouts and any(generator.is_torch for generator in used_generators):
        return NotExactError(
            f"the policy draws with torch, and holds dropout in training mode: {evidence}",
            f"to score it as it is, {SIMULATE_IT}. To score it without dropout, call `.eval()` on each network",
            f"call `.eval()` on each network; and {NO_DRAWS}",
        )
    # How it samples cannot be seen from its answers, so the advice names no formula.
    return NotExactError(
        f"the policy samples: {evidence}",
        f"{SIMULATE_IT}. For an exact score, return the probabilities of the actions in place of the draw, as "
        "`p` for `rng.choice(len(p), p=p)`, or `distribution` for torch's `distribution.sample()`",
        NO_DRAWS,
    )


def _memory_error(actor: Actor, evidence: str) -> NotExactError:
    """Return the error for a policy whose answers differed although it drew from no generator that we can see."""
    if actor.width > 1:
        return NotExactError(
            f"the policy has memory, or depends on the rest of the batch: {evidence}",
            SIMULATE_IT,
            f"{NotExactError.BY_POSITION}; and pass a single env",
        )
    advice = SIMULATE_IT
    if not actor.reset:
        advice += ", and with `reset=` for any function that must be called as an episode begins"
    return NotExactError(
        f"the policy has memory, or samples with a generator that it does not keep: {evidence}",
        advice,
        f"{NotExactError.BY_POSITION}; and {NO_DRAWS}",
    )
