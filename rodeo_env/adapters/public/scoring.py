"""The score of any policy: exact where that can be, and sampled where it cannot."""

from collections.abc import Callable
from typing import Any, NamedTuple, overload

import numpy as np

from rodeo_env.adapters.calling.actor_setup import conditions_of, make_seeded_actor
from rodeo_env.adapters.calling.play import play
from rodeo_env.adapters.checking.chains import chains_of
from rodeo_env.adapters.protocol import FROM_ENV, CallOptions, EnvLike, Limit, PolicyLike, Reset, Start
from rodeo_env.adapters.reading.borrowed_env import borrowed
from rodeo_env.adapters.reading.wrapped_env import WrappedEnv
from rodeo_env.core import Corral, Game, game_of
from rodeo_env.evaluation import (
    LONGEST_LIMIT,
    Chain,
    Conditions,
    Episode,
    LevelsReport,
    LostRounds,
    Report,
    Simulation,
    estimate,
    losses_of,
    time_limit,
)
from rodeo_env.rules import PLAYING
from rodeo_env.solver import Progress, horizon_optimum
from rodeo_env.utils import InputError, NotExactError, refuse_keywords, status_line, whole_number

MOST_EPISODES = 10**6
QUIET_SECONDS = 2.0  # an exact score that is quicker than this shows no progress


class CappedScore(NamedTuple):
    """Four of a `Report`'s metrics."""

    capped_rounds: float
    pen_rate: float
    best_capped_rounds: float
    gap: float


@overload
def evaluate(
    env: Game | Corral,
    policy: PolicyLike,
    *,
    start: Start = None,
    limit: Limit = FROM_ENV,
    deterministic: bool | None = None,
    batched: bool | None = None,
    reset: Reset = None,
    progress: Progress | None = None,
) -> Report: ...


@overload
def evaluate(
    env: EnvLike,
    policy: PolicyLike,
    *,
    start: Start = None,
    limit: Limit = FROM_ENV,
    deterministic: bool | None = None,
    batched: bool | None = None,
    reset: Reset = None,
    progress: Progress | None = None,
) -> Report | LevelsReport: ...


def evaluate(
    env: EnvLike,
    policy: PolicyLike,
    *,
    start: Start = None,
    limit: Limit = FROM_ENV,
    deterministic: bool | None = None,
    batched: bool | None = None,
    reset: Reset = None,
    progress: Progress | None = None,
) -> Report | LevelsReport:
    """Compute the exact mean of what plain play of this policy on this env gives. The env is left as it was.

    Args:
        env: A Rodeo env, single or vector, or a `Game`, which has `"cells"` observations and no limit.
        policy: Anything with Stable-Baselines3's `predict`; a function of one observation or of a batch; an array or
            a list by state number; a dict by observation; or a `Solution`. It gives actions, their probabilities or a
            torch `Categorical`. A function is given `action_masks`, `action_mask` and `rounds_left` if it has
            parameters of those names. An array of shape `(limit, n_states)` has a row of actions for each round.
        start: `(bull, robot)`, reset options or a state number, in place of the env's start.
        limit: A time limit in place of the env's, or None for no limit.
        deterministic: It is passed to a policy that takes it. With False, a model is scored by the distribution that
            it samples from. By default a model plays greedily, and any other function keeps its own default.
        batched: True if the policy takes batches, and each row's answer depends on that row alone. It is then given
            large batches, which is faster. False if it takes one observation. By default a function is called only as
            plain play calls it, about one state at a time.
        reset: True if the agent's `reset()` begins an episode, False if it must not be called, or a function that
            begins one. It must be given for an agent that has a `reset`.
        progress: Called now and then with a stage's name and the sweeps done in it. By default long work shows a
            line of progress on a terminal or in a notebook.

    Returns:
        A `Report`, or a `LevelsReport` for a set of levels.

    Raises:
        NotExactError: The policy or a wrapper has memory, samples or changes the game, or a keyword must be given.
        ValueError: An argument is wrong, or the env has inherited a time limit that is too short for its corral.
        TooLargeError: The work cannot fit in memory.
    """
    with status_line(QUIET_SECONDS) as show:

        def show_progress(stage: str, sweeps: float) -> None:
            show(f"{stage}, {sweeps:,.2f} sweeps" if sweeps else stage)

        progress = progress or show_progress
        call_options = CallOptions(deterministic, batched, reset)
        chains, conditions = chains_of(env, policy, start, limit, call_options, progress)
        if None in chains:  # the key of a single game
            return Report(chains[None], progress, conditions)
        levels = {level: Report(chain, None, conditions) for level, chain in chains.items() if level is not None}
        return LevelsReport(levels)


def capped_score(env: EnvLike, policy: PolicyLike, **keywords: Any) -> CappedScore:
    """Return four of `evaluate`'s metrics, as a tuple. The arguments and the errors are `evaluate`'s.

    Returns:
        `capped_rounds`, `pen_rate`, `best_capped_rounds` and `gap`.
    """
    report = evaluate(env, policy, **keywords)
    return CappedScore(report.capped_rounds, report.pen_rate, report.best_capped_rounds, report.gap)


def rounds_distribution(env: EnvLike, policy: PolicyLike, **keywords: Any) -> np.ndarray:
    """Find how long a policy takes. The arguments and the errors are `evaluate`'s, for one game with a time limit.

    Returns:
        An array whose entry t is the probability that the bull is penned in round t, from 0 to the time limit.
    """
    chain = _one_chain(env, policy, **keywords)
    if chain.limit is None:
        raise InputError("the distribution of rounds needs a time limit; pass limit=")
    return Report(chain).rounds_distribution()


def lost_rounds(env: EnvLike, policy: PolicyLike, **keywords: Any) -> LostRounds:
    """Find where a policy loses its rounds. The arguments and the errors are `evaluate`'s, for one game.

    Under a time limit, of up to a million, an action is compared with the best one with that many rounds left. The
    losses are then finite, and sum to `best_return − expected_return`. With no limit they sum to
    `expected_rounds` − T*.

    Returns:
        For each state, the policy's expected visits times the cost of its action over the best one.
    """
    return losses_of(_one_chain(env, policy, **keywords))


def _one_chain(env: EnvLike, policy: PolicyLike, start: Start = None, limit: Limit = FROM_ENV, **calling: Any) -> Chain:
    """Return the policy's chain on an env of one game, given `evaluate`'s keywords."""
    refuse_keywords(calling, ("start", "limit", "deterministic", "batched", "reset"))
    game_of(env)  # which refuses a set of levels
    chains, _ = chains_of(env, policy, start, limit, CallOptions(**calling))
    return chains[None]


def simulate(
    env: EnvLike,
    agent: PolicyLike,
    episodes: int = 1000,
    seed: int = 0,
    *,
    start: Start = None,
    limit: Limit = FROM_ENV,
    deterministic: bool | None = None,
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
        seed: It seeds the env, and the draws from probabilities that the agent returns. The agent's own generators,
            and the global ones, are yours to seed.
        start: As for `evaluate`. It needs an env of one game, in this process.
        limit: A time limit in place of the env's. Where there is none, `time_limit(game)` is used.
        deterministic: As for `evaluate`.
        batched: As for `evaluate`.
        reset: As for `evaluate`.
        progress: Called now and then with the number of episodes played. By default that is shown on a terminal or in
            a notebook.

    Returns:
        The gap with its standard error and interval, and the other metrics.

    Raises:
        ValueError: An argument is wrong, or the env is easier than the game, so that the agent beats the optimum.
        NotExactError: A model has lost its normaliser, or a keyword must be given.
        TooLargeError: The game's optimum cannot fit in memory.
    """
    count = whole_number("episodes", episodes, 2, MOST_EPISODES)
    call_options = CallOptions(deterministic, batched, reset)
    with status_line(0) as show:

        def show_progress(n_played: int) -> None:
            show(f"episode {n_played:,} of {count:,}")

        progress = progress or show_progress
        played, conditions = play_episodes(env, agent, count, seed, start, limit, call_options, progress)
    if limit is FROM_ENV:
        _require_no_other_limit(played, conditions)
    return estimate(played, conditions)


def _require_no_other_limit(episodes: list[Episode], conditions: Conditions) -> None:
    """Refuse if a wrapper ended episodes as a shorter time limit would. The user must say which limit counts."""
    longest = max(episode.rounds for episode in episodes)
    cut_at = {episode.rounds for episode in episodes if episode.outcome == PLAYING}
    if cut_at == {longest} and longest != conditions.limit:
        raise NotExactError(
            f"a wrapper cuts episodes off after {longest} rounds, before the time limit of {conditions.limit}",
            f"pass `limit={longest}` if that is a time limit, or `limit={conditions.limit}` to count each such "
            f"episode as {conditions.limit} rounds",
        )


def play_episodes(
    env: EnvLike,
    agent: PolicyLike,
    count: int,
    seed: int,
    start: Start,
    limit: Limit,
    calling: CallOptions,
    progress: Callable[[int], None] | None = None,
) -> tuple[list[Episode], Conditions]:
    """Play the episodes that `simulate` scores, and return them with the conditions that they were played under."""
    seed = whole_number("seed", seed)
    wrapped = WrappedEnv(env)
    game = wrapped.setup.observer.game
    starts = wrapped.chosen_starts(start)
    if limit is FROM_ENV:
        wrapped.require_fair_limit(game, wrapped.setup.starts.states if starts is None else starts)
    limit = wrapped.chosen_limit(limit)
    if limit is None and wrapped.setup.level_set:
        raise InputError("simulating a set of levels needs a time limit; pass limit=")
    limit = whole_number("to simulate, limit", limit or time_limit(game), 1, LONGEST_LIMIT)
    horizon_optimum(game, limit)  # refused now if it cannot fit

    played: list[Episode] = []
    gave_probabilities = False
    with borrowed(wrapped, limit, agent, starts) as lent:
        actor, env_seed = make_seeded_actor(lent, agent, calling, seed)
        while len(played) < count:
            reset_seed = None if played else env_seed  # only the first reset is seeded
            for answers, _, _ in play(actor, reset_seed):
                answer = answers[0]
                if not gave_probabilities and isinstance(answer, np.ndarray):
                    gave_probabilities = bool(np.count_nonzero(answer) > 1)
            played += lent.episodes[: count - len(played)]
            if progress:
                progress(len(played))
        return played, conditions_of(actor, gave_probabilities)
