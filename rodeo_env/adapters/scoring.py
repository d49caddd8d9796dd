"""The score of any policy: exact where that can be, and sampled where it cannot."""

from collections import deque
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from rodeo_env.adapters.chains import build_chains
from rodeo_env.adapters.play import play
from rodeo_env.adapters.session import Calling, Reset, session
from rodeo_env.adapters.wrapped_env import FROM_ENV, WrappedEnv
from rodeo_env.core import game_of
from rodeo_env.evaluation import (
    LONGEST_LIMIT,
    Chain,
    Episode,
    LevelsReport,
    LostRounds,
    Report,
    Simulation,
    estimate,
    losses_of,
    time_limit,
)
from rodeo_env.solver import Progress, horizon_optimum
from rodeo_env.utils import InputError, refuse_keywords, whole_number

MOST_EPISODES = 10**6


class CappedScore(NamedTuple):
    """Four of a `Report`'s figures."""

    capped_rounds: float
    pen_rate: float
    best_capped_rounds: float
    gap: float


def evaluate(
    env: Any,
    policy: Any,
    *,
    start: Any = None,
    limit: Any = FROM_ENV,
    deterministic: bool = True,
    batched: bool | None = None,
    reset: Reset = None,
    progress: Progress | None = None,
) -> Any:
    """The exact mean of what plain play of this policy on this env gives. The env is left as it was.

    Args:
        env: A Rodeo env, single or vector, or a `Game`, which has `"cells"` observations and no limit.
        policy: Anything with Stable-Baselines3's `predict`; a function of one observation or of a batch; an array or
            a list by state number; or a `Solution`. It gives actions, their probabilities or a torch `Categorical`.
            A function is given `action_masks` and `rounds_left` if it has parameters of those names. An array of
            shape `(limit, n_states)` has a row of actions for each round.
        start: `(bull, robot)`, reset options or a state number, in place of the env's start.
        limit: A time limit in place of the env's, or None for no limit.
        deterministic: Score a model's greedy actions; if False, the distribution that it samples from.
        batched: True if the policy takes batches, and False if one observation. By default that is found by trying.
        reset: True if the agent's `reset()` begins an episode, False if it must not be called, or a function that
            begins one. By default a `reset` is tried on a copy of the agent.
        progress: Called now and then with a stage's name and the sweeps done in it.

    Returns:
        A `Report`, or a `LevelsReport` for a set of levels.

    Raises:
        NotExactError: The policy or a wrapper has memory, samples or changes the game, or a keyword must be given.
        ValueError: An argument is wrong, or the env has inherited a time limit that is too short for its corral.
        TooLargeError: The work cannot fit in memory.
    """
    chains = build_chains(env, policy, start, limit, Calling(deterministic, batched, reset), progress)
    reports = {level: Report(chain, progress if level is None else None) for level, chain in chains.items()}
    return reports[None] if None in reports else LevelsReport(reports)  # type: ignore[arg-type]


def capped_score(env: Any, policy: Any, **keywords: Any) -> CappedScore:
    """Four of `evaluate`'s figures, as a tuple. The arguments and the errors are `evaluate`'s.

    Returns:
        `capped_rounds`, `pen_rate`, `best_capped_rounds` and `gap`.
    """
    report = evaluate(env, policy, **keywords)
    return CappedScore(*(getattr(report, name) for name in CappedScore._fields))


def rounds_distribution(env: Any, policy: Any, **keywords: Any) -> np.ndarray:
    """How long a policy takes. The arguments and the errors are `evaluate`'s, for one game with a time limit.

    Returns:
        An array whose entry t is the probability that the bull is penned in round t, from 0 to the time limit.
    """
    chain = _one_chain(env, policy, **keywords)
    if chain.limit is None:
        raise InputError("the distribution of rounds needs a time limit; pass limit=")
    return Report(chain).rounds_distribution()


def lost_rounds(env: Any, policy: Any, **keywords: Any) -> LostRounds:
    """Where a policy loses its rounds. The arguments and the errors are `evaluate`'s, for one game.

    Under a time limit, of up to a million, an action is compared with the best one with that many rounds left. The
    losses are then finite, and sum to `best_return − expected_return`. With no limit they sum to
    `expected_rounds` − T*.

    Returns:
        For each state, the policy's expected visits times the cost of its action over the best one.
    """
    return losses_of(_one_chain(env, policy, **keywords))


def _one_chain(env: Any, policy: Any, start: Any = None, limit: Any = FROM_ENV, **calling: Any) -> Chain:
    refuse_keywords(calling, ("start", "limit", "deterministic", "batched", "reset"))
    game_of(env)  # which refuses a set of levels
    return build_chains(env, policy, start, limit, Calling(**calling))[None]


def simulate(
    env: Any,
    agent: Any,
    episodes: int = 1000,
    seed: int = 0,
    *,
    start: Any = None,
    limit: Any = FROM_ENV,
    deterministic: bool = True,
    batched: bool | None = None,
    reset: Reset = None,
    progress: Callable[[int], None] | None = None,
) -> Simulation:
    """Score any agent by plain play on the env, through all of its wrappers, with the bull's luck taken out.

    Normalisers are frozen. An env in this process is left as it was.

    Args:
        env: A Rodeo env, single or vector, or a `Game`.
        agent: Any policy that `evaluate` takes, or one that has memory or samples. A state that its `predict`
            returns is passed back to it.
        episodes: How many to play.
        seed: It seeds the env, and the random generators that the agent and the wrappers draw from.
        start: As for `evaluate`. It needs an env of one game, in this process.
        limit: A time limit in place of the env's. Where there is none, `time_limit(game)` is used.
        deterministic: Passed to a policy that takes it.
        batched: As for `evaluate`.
        reset: As for `evaluate`.
        progress: Called now and then with the number of episodes played.

    Returns:
        The gap with its standard error and interval, and the other figures.

    Raises:
        ValueError: An argument is wrong, or the env is easier than the game, so that the agent beats the optimum.
        NotExactError: A model has lost its normaliser, or a keyword must be given.
        TooLargeError: The game's optimum cannot fit in memory.
    """
    count, calling = whole_number("episodes", episodes, 2, MOST_EPISODES), Calling(deterministic, batched, reset)
    return estimate(*play_episodes(env, agent, count, seed, start, limit, calling, progress))


def play_episodes(
    env: Any,
    agent: Any,
    count: int,
    seed: int,
    start: Any,
    limit: Any,
    calling: Calling,
    progress: Callable[[int], None] | None = None,
) -> tuple[list[Episode], int]:
    """The episodes that `simulate` scores, and their time limit."""
    seed, wrapped = whole_number("seed", seed), WrappedEnv(env)
    game, starts = wrapped.setup.observer.game, wrapped.chosen_starts(start)
    if limit is FROM_ENV:
        wrapped.require_fair_limit(game, wrapped.setup.starts.states if starts is None else starts)
    limit = wrapped.chosen_limit(limit)
    if limit is None and wrapped.setup.level_set:
        raise InputError("simulating a set of levels needs a time limit; pass limit=")
    limit = whole_number("to simulate, limit", limit or time_limit(game), 1, LONGEST_LIMIT)
    horizon_optimum(game, limit)  # refused now if it cannot fit
    played: list[Episode] = []
    with session(wrapped, agent, limit, calling, starts, seed) as found:
        while len(played) < count:
            deque(play(found.env, found.actor, None if played else found.env_seed), 0)
            played += found.env.episodes[: count - len(played)]
            if progress:
                progress(len(played))
    return played, limit
