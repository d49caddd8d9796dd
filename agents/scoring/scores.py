"""Score one policy: exactly where that is possible, and otherwise by playing episodes."""

import math
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from rodeo_agents.user_code import BoundPolicy
from rodeo_env.adapters import EnvLike, WrappedEnv, evaluate, simulate
from rodeo_env.evaluation import REPORT_FIELDS, LevelsReport, LostRounds, Report, Simulation
from rodeo_env.solver import Progress
from rodeo_env.utils import InputError, NotExactError, TooLargeError

EPISODES = 1000  # for a sampled score
TRIAL_EPISODES = 20  # for a quick check of how a policy plays
MOST_LEVELS_WITH_NO_LIMIT = 100  # the metrics with no time limit take a linear solve on each level
CLEARLY_BETTER = 0.85  # play is clearly better if it takes at most this share of the rounds
UNTRAINED_GAP = 1.0  # a policy with a larger gap plays as if it had not been trained
MAIN_SKIPPED = "the code under `if __name__ == '__main__'` was not run; pass --main to run it, or --no-main to skip it"


class Evaluation(NamedTuple):
    """A policy's exact report or else its simulation, with the reason why it could not be scored exactly."""

    result: Report | LevelsReport | Simulation
    why_sampled: str | None = None

    def metrics(self) -> dict[str, Any]:
        """Return the fields of a `Report`, with NaN for one that is not known. A sampled score adds its interval."""
        result = self.result
        if isinstance(result, Simulation):
            known = result.as_dict()
            metrics = {name: known.get(name, math.nan) for name in REPORT_FIELDS}
            low, high = result.interval
            return metrics | {"sampled": True, "gap_low": low, "gap_high": high, "episodes": result.episodes}
        if isinstance(result, LevelsReport) and len(result.levels) > MOST_LEVELS_WITH_NO_LIMIT:
            computed = vars(result)  # reading any other field would compute it
            return {name: computed.get(name, math.nan) for name in REPORT_FIELDS}
        return result.as_dict(bounded=True)

    def penned_in_round(self) -> list[float]:
        """Return the chance that the bull is penned in each round."""
        if isinstance(self.result, Simulation):
            return list(self.result.penned_in_round)
        return self.result.rounds_distribution().tolist()

    def lost_rounds(self, progress: Progress | None = None) -> LostRounds | None:
        """Return where the policy loses rounds, or None unless it has an exact report on one game and memory allows."""
        if not isinstance(self.result, Report):
            return None
        try:
            return self.result.lost_rounds(progress)
        except TooLargeError:  # they take more memory than the gap, which must not be lost with them
            return None


def score_policy(
    built: BoundPolicy,
    start: int | None,
    limit: int,
    deterministic: bool | None = None,
    episodes: int = EPISODES,
    progress: Progress | None = None,
) -> Evaluation:
    """Score a policy exactly or, if that is refused, by playing `episodes` episodes.

    It is scored from `start` and under `limit`, whatever its env's are. A set of levels has no start. Sampling raises
    `InputError` if the user's file has a function `reset`, and does not say whether to call it.
    """
    keywords: dict[str, Any] = built.keywords | {"start": start, "limit": limit, "deterministic": deterministic}
    report_progress = progress or _ignore_progress
    try:
        report = evaluate(built.env, built.policy, progress=report_progress, **keywords)
        return Evaluation(report)
    except NotExactError as refusal:
        why_sampled = refusal.cause
    built.uncertainties.require_reset_stated()

    def report_episodes(count: int) -> None:
        report_progress(f"episode {count:,} of {episodes:,}", 0)

    simulation = simulate(built.env, built.policy, episodes, progress=report_episodes, **keywords)
    return Evaluation(simulation, why_sampled)


def score_or_refuse(built: BoundPolicy, start: int, limit: int, **keywords: Any) -> Evaluation:
    """Score a policy as `score_policy` does, but refuse one that is evidently not being played as its author meant.

    Such a policy often runs all the same, and its low score would be wrong.
    """
    uncertainties = built.uncertainties
    try:
        score = score_policy(built, start, limit, **keywords)
    except Exception as error:
        better_kind = _kind_with_gap_under(UNTRAINED_GAP, built, uncertainties.other_kinds, limit)
        if better_kind:
            error.add_note(
                f"The policy was given the observation 'cells', and plays well on {better_kind!r}; "
                f"{_how_to_state(better_kind)}."
            )
        if uncertainties.skipped_main:
            error.add_note(f"Note that {MAIN_SKIPPED}.")
        raise
    if uncertainties.skipped_main and score.result.gap > UNTRAINED_GAP:
        raise InputError(f"the policy plays as if untrained, and {MAIN_SKIPPED}")

    # 1 + gap is the cost of play as a multiple of the optimum's.
    far_better_gap = CLEARLY_BETTER * (1 + score.result.gap) - 1
    better_kind = _kind_with_gap_under(far_better_gap, built, uncertainties.other_kinds, limit)
    if better_kind:
        raise InputError(
            f"nothing says which observation this policy reads, and it plays far better on {better_kind!r} "
            f"than on 'cells'; {_how_to_state(better_kind)}"
        )
    if uncertainties.bare_env and _kind_with_gap_under(far_better_gap, built, [uncertainties.bare_env], limit):
        raise InputError(
            "the policy is scored through its training wrappers, but plays far better without them; make it take the "
            "wrapped env's observations as they are, and not apply the wrappers again"
        )
    return score


def require_watchable(built: BoundPolicy, start: int, limit: int) -> None:
    """Refuse to show a policy whose `reset` is in doubt, or whose training may have been skipped.

    One whose main block was skipped is scored first, and refused only if `score_or_refuse` refuses it.
    """
    built.uncertainties.require_reset_stated()
    if built.uncertainties.skipped_main:
        score_or_refuse(built, start, limit, episodes=TRIAL_EPISODES)


def _kind_with_gap_under(gap: float, built: BoundPolicy, envs: Sequence[EnvLike], limit: int) -> str | None:
    """Try the policy briefly on each env. If its best gap is clearly under `gap`, return that env's observation."""
    if gap <= 0:
        return None
    keywords = {"reset": False} | built.keywords
    gaps = {}
    for env in envs:
        with suppress(Exception):  # it cannot play there
            trial = simulate(env, built.policy, TRIAL_EPISODES, limit=limit, progress=_ignore_progress, **keywords)
            highest_gap = trial.gap + 2 * trial.standard_error
            if trial.pen_rate and highest_gap < gap:
                kind = WrappedEnv(env).setup.observer.kind
                gaps[kind] = highest_gap
    return min(gaps, key=lambda kind: gaps[kind], default=None)


def _how_to_state(kind: str) -> str:
    """Return advice on how to state that a policy reads this kind of observation, or else the default one."""
    return (
        f'if it reads {kind!r}, end its file with `observation = "{kind}"` or pass --observation {kind}, and if it '
        "reads 'cells', end it with `observation = \"cells\"`"
    )


def _ignore_progress(*_: object) -> None:
    pass
