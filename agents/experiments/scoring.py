"""One agent's figures: exact where that can be, and else sampled."""

import math
from contextlib import suppress
from typing import Any, NamedTuple

from rodeo_env.adapters import evaluate, simulate
from rodeo_env.core import Game
from rodeo_env.evaluation import REPORT_FIELDS, LevelsReport, LostRounds, Report, Simulation
from rodeo_env.solver import Progress
from rodeo_env.utils import NotExactError, TooLargeError

EPISODES = 1000


class Score(NamedTuple):
    result: Report | LevelsReport | Simulation
    why_sampled: str | None = None

    def figures(self) -> dict[str, Any]:
        """Those of a `Report`, with NaN for one that is not known. A sampled score has its interval as well."""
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
    game: Game,
    env: Any,
    policy: Any,
    limit: int,
    deterministic: bool = True,
    episodes: int = EPISODES,
    progress: Progress | None = None,
) -> Score:
    """From the corral's own start, whatever the env's is."""
    keywords: dict[str, Any] = {
        "start": None if getattr(env, "level_set", None) else game.start,
        "limit": limit,
        "deterministic": deterministic,
    }
    try:
        return Score(evaluate(env, policy, progress=progress, **keywords))
    except NotExactError as refusal:
        cause = refusal.cause
    played = (lambda count: progress(f"episode {count:,} of {episodes:,}", 0)) if progress else None
    return Score(simulate(env, policy, episodes, progress=played, **keywords), cause)
