"""What to tell the author of a policy that gave two answers for one observation."""

import numpy as np

from rodeo_env.adapters.calling.actor import Actor
from rodeo_env.adapters.checking.env_checks import Step, require_no_draws
from rodeo_env.adapters.inspection.generators import Watch
from rodeo_env.adapters.inspection.references import layers_in_training, reachable
from rodeo_env.adapters.reading.batches import shortened
from rodeo_env.adapters.reading.probe import Probe
from rodeo_env.evaluation import RESEED_COPY
from rodeo_env.utils import NotExactError

NO_DRAWS = "return the probabilities of the actions in place of drawing one, or act greedily, with no random choice"
SIMULATE_IT = "call `simulate` with the same arguments"


def two_answers(actor: Actor, probe: Probe, state: int, watch: Watch, played: list[Step]) -> NotExactError:
    """The policy is refused in any case. What is looked at here only chooses the words."""
    states = np.array([state])
    if moved := watch.moved():
        require_no_draws(probe, states, [step.action for step in played])
    seen = f"it gave two answers for the observation {shortened(probe.show(states)[0][0])}"
    if actor.env.copies:
        return NotExactError(
            f"the policy samples from a copy of the env: {seen}",
            f"{RESEED_COPY}, and call `simulate`",
            "plan with `env.unwrapped.P` in place of sampling",
        )
    if not moved:
        return _without_draws(actor, seen)
    if actor.reset:  # probabilities for each round could not say what it draws once for a whole episode
        return NotExactError(
            f"the policy samples, or has memory: {seen}", SIMULATE_IT, f"{NO_DRAWS}; and {NotExactError.BY_POSITION}"
        )
    dropouts = layers_in_training(reachable([actor.agent], actor.env.parts), "_DropoutNd")
    if dropouts and any(generator.is_torch for generator in moved):
        return NotExactError(
            f"the policy draws with torch, and holds dropout in training mode: {seen}",
            f"to score it as it is, {SIMULATE_IT}. To score it without dropout, call `.eval()` on each network",
            f"call `.eval()` on each network; and {NO_DRAWS}",
        )
    # How it samples cannot be seen from its answers, so the advice names no formula.
    return NotExactError(
        f"the policy samples: {seen}",
        f"{SIMULATE_IT}. For an exact score, return the probability of each action in place of the draw, as "
        "`p` for `rng.choice(len(p), p=p)`, or `distribution` for torch's `distribution.sample()`",
        NO_DRAWS,
    )


def _without_draws(actor: Actor, seen: str) -> NotExactError:
    if actor.width > 1:
        return NotExactError(
            f"the policy has memory, or depends on the rest of the batch: {seen}",
            SIMULATE_IT,
            f"{NotExactError.BY_POSITION}; and pass a single env",
        )
    advice = SIMULATE_IT
    if not actor.reset:
        advice += ", and with `reset=` for any function that must be called as an episode begins"
    return NotExactError(
        f"the policy has memory, or samples with a generator that it does not keep: {seen}",
        advice,
        f"{NotExactError.BY_POSITION}; and {NO_DRAWS}",
    )
