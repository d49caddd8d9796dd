"""One agent's score: exact where that can be, and else sampled."""

import math
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from rodeo_agents.user_code import BoundPolicy
from rodeo_env.adapters import EnvLike, WrappedEnv, evaluate, simulate
from rodeo_env.evaluation import REPORT_FIELDS, LevelsReport, LostRounds, Report, Simulation
from rodeo_env.solver import Progress
from rodeo_env.utils import InputError, NotExactError, TooLargeError

EPISODES, TRIAL_EPISODES = 1000, 20
MOST_LEVELS_WITH_NO_LIMIT = 100  # the figures with no time limit take a linear solve on each level
CLEARLY_BETTER = 0.85  # times the rounds
UNTRAINED_GAP = 1.0
MAIN_SKIPPED = "what stands under `if __name__ == '__main__'` was not run; pass --main to run it, or else --no-main"


class Evaluation(NamedTuple):
    result: Report | LevelsReport | Simulation
    why_sampled: str | None = None

    def figures(self) -> dict[str, Any]:
        """Those of a `Report`, with NaN for one that is not known. A sampled score has its interval as well."""
        result = self.result
        if isinstance(result, Simulation):
            figures = {name: result.as_dict().get(name, math.nan) for name in REPORT_FIELDS}
            low, high = result.interval
            figures |= {"sampled": True, "gap_low": low, "gap_high": high, "episodes": result.episodes}
        elif isinstance(result, LevelsReport) and len(result.levels) > MOST_LEVELS_WITH_NO_LIMIT:
            figures = {name: vars(result).get(name, math.nan) for name in REPORT_FIELDS}
        else:
            figures = result.as_dict(bounded=True)
        return figures

    def penned_in_round(self) -> list[float]:
        result = self.result
        return list(result.penned_in_round) if isinstance(result, Simulation) else result.rounds_distribution().tolist()

    def lost_rounds(self, progress: Progress | None = None) -> LostRounds | None:
        with suppress(TooLargeError):  # they take more memory than the gap, which must not be lost with them
            return self.result.lost_rounds(progress) if isinstance(self.result, Report) else None
        return None


def score_policy(
    built: BoundPolicy,
    start: int | None,
    limit: int,
    deterministic: bool | None = None,
    episodes: int = EPISODES,
    progress: Progress | None = None,
) -> Evaluation:
    """Score a policy from this start and under this limit, whatever its env's are. A set of levels has no start."""
    keywords: Any = built.keywords | {"start": start, "limit": limit, "deterministic": deterministic}
    report = progress or _silently
    try:
        return Evaluation(evaluate(built.env, built.policy, progress=report, **keywords))
    except NotExactError as refusal:
        cause = refusal.cause
    built.uncertainties.require_reset_said()

    def played(count: int) -> None:
        report(f"episode {count:,} of {episodes:,}", 0)

    result = simulate(built.env, built.policy, episodes, progress=played, **keywords)
    return Evaluation(result, cause)


def score_or_refuse(built: BoundPolicy, start: int, limit: int, **keywords: Any) -> Evaluation:
    """Score a policy, but refuse one that is evidently not being played as its author meant.

    Such a policy often runs all the same, and its low score would be wrong.
    """
    uncertainties = built.uncertainties
    try:
        score = score_policy(built, start, limit, **keywords)
    except Exception as error:
        if kind := _kind_with_gap_under(UNTRAINED_GAP, built, uncertainties.other_kinds, limit):
            error.add_note(f"It was shown 'cells', and plays well on {kind!r}; {_say(kind)}.")
        if uncertainties.skipped_main:
            error.add_note(f"Note that {MAIN_SKIPPED}.")
        raise
    if uncertainties.skipped_main and score.result.gap > UNTRAINED_GAP:
        raise InputError(f"it plays as if untrained, and {MAIN_SKIPPED}")
    far_better = CLEARLY_BETTER * (1 + score.result.gap) - 1
    if kind := _kind_with_gap_under(far_better, built, uncertainties.other_kinds, limit):
        raise InputError(
            f"nothing says which observation this policy reads, and it plays far better on {kind!r} "
            f"than on 'cells'; {_say(kind)}"
        )
    if uncertainties.bare_env and _kind_with_gap_under(far_better, built, [uncertainties.bare_env], limit):
        raise InputError(
            "it is scored through the wrappers that it trained under, and plays far better without them; let the "
            "policy take what the wrapped env returns, and not apply the wrappers again"
        )
    return score


def require_watchable(built: BoundPolicy, start: int, limit: int) -> None:
    """Refuse to show a policy whose `reset` is in doubt, or whose training may have been skipped."""
    built.uncertainties.require_reset_said()
    if built.uncertainties.skipped_main:
        score_or_refuse(built, start, limit, episodes=TRIAL_EPISODES)


def _kind_with_gap_under(gap: float, built: BoundPolicy, envs: Sequence[EnvLike], limit: int) -> str | None:
    """Try the policy briefly on each env. If its best gap is clearly under this one, return that env's observation."""
    if gap <= 0:
        return None
    keywords = {"reset": False} | built.keywords
    gaps = {}
    for env in envs:
        with suppress(Exception):  # it cannot play there
            trial = simulate(env, built.policy, TRIAL_EPISODES, limit=limit, progress=_silently, **keywords)
            highest_gap = trial.gap + 2 * trial.standard_error
            if trial.pen_rate and highest_gap < gap:
                gaps[WrappedEnv(env).setup.observer.kind] = highest_gap
    return min(gaps, key=gaps.__getitem__, default=None)


def _say(kind: str) -> str:
    return f'if that is what it reads, end its file with `observation = "{kind}"`, or pass --observation {kind}'


def _silently(*_: object) -> None:
    pass
