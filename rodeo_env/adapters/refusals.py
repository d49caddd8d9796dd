"""What to tell the author of a policy that gave two answers for one observation."""

from collections import Counter

import numpy as np

from rodeo_env.adapters.actor import Actor
from rodeo_env.adapters.adapting import EVAL, reset_method
from rodeo_env.adapters.batches import shortened
from rodeo_env.adapters.env_checks import Step, require_no_draws
from rodeo_env.adapters.generators import Watch
from rodeo_env.adapters.holdings import layers_in_training, reachable
from rodeo_env.adapters.probe import Probe
from rodeo_env.evaluation import RESEED_COPY
from rodeo_env.utils import NotExactError

CALLS_FOR_TIES = 16
OR_SIMULATE = "or else, as for an agent with memory, call `simulate`"


def two_answers(actor: Actor, probe: Probe, state: int, watch: Watch, played: list[Step]) -> NotExactError:
    """The policy is refused in any case. What is looked at here only chooses the words."""
    states = np.array([state])
    if moved := watch.moved():
        require_no_draws(probe, states, [step.action for step in played])
    seen = f"it gave two answers for the observation {shortened(probe.show(states)[0][0])}"
    if actor.env.copies:
        return NotExactError(
            f"the policy samples from a copy of the env: {seen}", f"{RESEED_COPY}, and call `simulate`"
        )
    if not moved:
        return _without_draws(actor, seen)
    if any(generator.is_torch for generator in moved):
        if layers_in_training(reachable([actor.agent], actor.env.parts), "_DropoutNd"):
            return NotExactError(f"the policy has dropout in training mode: {seen}", f"{EVAL}, {OR_SIMULATE}")
        return NotExactError(
            f"the policy samples with torch: {seen}",
            "return what it samples from, as in `return Categorical(logits=logits)`, since an argmax would be "
            f"another agent, {OR_SIMULATE}",
        )
    if _picks_evenly(actor, probe, states):
        return NotExactError(
            f"the policy samples evenly among some actions, as when it breaks ties at random: {seen}",
            f"return their probabilities, as in `best = q == q.max(); return best / best.sum()`, {OR_SIMULATE}",
        )
    count = probe.reader.count or probe.game.n_actions
    return NotExactError(
        f"the policy samples: {seen}",
        "return the probabilities that it draws from, which for ε-greedy are "
        f"`(1 - epsilon) * np.eye({count})[greedy_action] + epsilon / {count}`, {OR_SIMULATE}",
    )


def _without_draws(actor: Actor, seen: str) -> NotExactError:
    if actor.width > 1:
        return NotExactError(f"the policy has memory, or depends on the rest of the batch: {seen}", "call `simulate`")
    if reset_method(actor.agent):
        return NotExactError(
            f"the policy has memory: {seen}", "call `simulate` on the same env and policy, with `reset=True`"
        )
    return NotExactError(
        f"the policy has memory, or samples with a generator that it does not keep: {seen}",
        "call `simulate`, with `reset=` for any function that must be called as an episode begins",
    )


def _picks_evenly(actor: Actor, probe: Probe, state: np.ndarray) -> bool:
    """By Pearson's test, on the actions that it gives in a few more calls."""
    answers = [actor.answer(probe.begin(state), None, actor.env.limit, False)[0][0] for _ in range(CALLS_FOR_TIES)]
    counts = np.array(list(Counter(repr(getattr(each, "action", each)) for each in answers).values()))
    return len(counts) > 1 and ((counts - counts.mean()) ** 2 / counts.mean()).sum() < 2 * len(counts) + 3
