"""One agent's figures: exact where that can be, and else sampled."""

import math
from contextlib import suppress
from typing import Any, NamedTuple

from rodeo_agents.own import Built
from rodeo_env.adapters import evaluate, simulate
from rodeo_env.evaluation import REPORT_FIELDS, LevelsReport, LostRounds, Report, Simulation
from rodeo_env.solver import Progress
from rodeo_env.utils import InputError, NotExactError, TooLargeError

EPISODES, TRIAL_EPISODES, FIRST_EPISODES = 1000, 20, 5
MOST_LEVELS_WITH_NO_LIMIT = 100  # the figures with no time limit take a linear solve on each level
CLEARLY_BETTER = 0.85  # times the rounds
UNTRAINED_GAP = 1.0


class Score(NamedTuple):
    result: Report | LevelsReport | Simulation
    why_sampled: str | None = None

    def figures(self) -> dict[str, Any]:
        """Those of a `Report`, with NaN for one that is not known. A sampled score has its interval as well."""
        if isinstance(self.result, LevelsReport) and len(self.result.levels) > MOST_LEVELS_WITH_NO_LIMIT:
            return {name: vars(self.result).get(name, math.nan) for name in REPORT_FIELDS}
        if not isinstance(self.result, Simulation):
            return self.result.as_dict(bounded=True)
        known, (low, high) = self.result.as_dict(), self.result.interval
        sampled = {"sampled": True, "gap_low": low, "gap_high": high, "episodes": self.result.episodes}
        return {name: known.get(name, math.nan) for name in REPORT_FIELDS} | sampled

    def penned_in_round(self) -> list[float]:
        result = self.result
        return list(result.penned_in_round) if isinstance(result, Simulation) else result.rounds_distribution().tolist()

    def lost_rounds(self, progress: Progress | None = None) -> LostRounds | None:
        with suppress(TooLargeError):  # they take more memory than the gap, which must not be lost with them
            return self.result.lost_rounds(progress) if isinstance(self.result, Report) else None
        return None


def score_policy(
    built: Built,
    start: int | None,
    limit: int,
    deterministic: bool | None = None,
    episodes: int = EPISODES,
    progress: Progress | None = None,
) -> Score:
    """From this start, whatever the env's is. A set of levels has none."""
    keywords: Any = built.keywords | {"start": start, "limit": limit, "deterministic": deterministic}
    try:
        return Score(evaluate(built.env, built.policy, progress=progress, **keywords))
    except NotExactError as refusal:
        cause = refusal.cause
    played = (lambda count: progress(f"episode {count:,} of {episodes:,}", 0)) if progress else None
    return Score(simulate(built.env, built.policy, episodes, progress=played, **keywords), cause)


def score_undoubted(built: Built, start: int | None, limit: int, **keywords: Any) -> Score:
    """A policy that is not played as its author meant often runs all the same, and must not get a low mark for that."""
    try:
        score = score_policy(built, start, limit, **keywords)
    except Exception as error:
        if kind := _better_env(built, built.other_envs, limit, math.inf):
            error.add_note(f"It was shown 'cells', and runs without this error on {kind!r}; {_advice(kind)}.")
        raise
    if built.blank and score.result.gap > UNTRAINED_GAP:
        raise InputError(
            f"it would be scored untrained, since {built.blank} is still blank: what stands under "
            "`if __name__ == '__main__'` is not run. Train outside of that, or load what was learned"
        )
    better = CLEARLY_BETTER * (1 + score.result.gap) - 1
    if kind := _better_env(built, built.other_envs, limit, better):
        raise InputError(
            f"nothing says which observation this policy reads, and it plays far better on {kind!r} "
            f"than on 'cells'; {_advice(kind)}"
        )
    if built.bare_env and _better_env(built, {"bare": built.bare_env}, limit, better):
        raise InputError(
            "it is scored through the wrappers that it trained under, and plays far better without them; let the "
            "policy take what the wrapped env returns, and not apply the wrappers again"
        )
    return score


def _better_env(built: Built, envs: dict[str, Any], limit: int, gap: float) -> str | None:
    found = {}
    for kind, env in envs.items() if gap > 0 else ():
        with suppress(Exception):
            if simulate(env, built.policy, FIRST_EPISODES, limit=limit, **built.keywords).pen_rate:
                trial = simulate(env, built.policy, TRIAL_EPISODES, limit=limit, **built.keywords)
                found[kind] = trial.gap + 2 * trial.standard_error
    return min((kind for kind in found if found[kind] < gap), key=found.__getitem__, default=None)


def _advice(kind: str) -> str:
    return f'if that is what it reads, end its file with `observation = "{kind}"`, or pass --observation {kind}'
