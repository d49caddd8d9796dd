"""One agent's figures: exact where that can be, and else sampled."""

import math
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from rodeo_agents.own import Built
from rodeo_env.adapters import EnvLike, WrappedEnv, evaluate, is_table, simulate, solve
from rodeo_env.evaluation import REPORT_FIELDS, LevelsReport, LostRounds, Report, Simulation
from rodeo_env.solver import Progress
from rodeo_env.utils import InputError, NotExactError, TooLargeError

EPISODES, TRIAL_EPISODES = 1000, 20
MOST_EPISODES, MOST_ROUNDS = 10_000, 300_000  # for a mark
MOST_LEVELS_WITH_NO_LIMIT = 100  # the figures with no time limit take a linear solve on each level
CLEARLY_BETTER = 0.85  # times the rounds
UNTRAINED_GAP = 1.0
MAIN_SKIPPED = "what stands under `if __name__ == '__main__'` was not run; pass --main to run it, or else --no-main"


class Evaluation(NamedTuple):
    result: Report | LevelsReport | Simulation
    why_sampled: str | None = None
    note: str | None = None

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
        return figures | {"note": self.note} if self.note else figures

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
    is_mark: bool = False,
) -> Evaluation:
    """From this start, whatever the env's is. A set of levels has none."""
    keywords: Any = built.keywords | {"start": start, "limit": limit, "deterministic": deterministic}
    report = progress or _silently
    try:
        return Evaluation(evaluate(built.env, built.policy, progress=report, **keywords))
    except NotExactError as refusal:
        cause = refusal.cause
    built.doubts.require_reset_said()

    def played(count: int) -> None:
        report(f"episode {count:,} of {episodes:,}", 0)

    result = simulate(built.env, built.policy, episodes, progress=played, **keywords)
    more = min(MOST_EPISODES, int(MOST_ROUNDS / result.capped_rounds))
    if is_mark and more > 2 * episodes:  # a good policy's gap comes from its rare long episodes
        episodes = more
        result = simulate(built.env, built.policy, episodes, seed=1, progress=played, **keywords)
    return Evaluation(result, cause)


def score_as_meant(built: Built, start: int, limit: int, **keywords: Any) -> tuple[Built, Evaluation]:
    """A policy that is not played as its author meant often runs all the same, and must not get a low mark for that."""
    scored: list[tuple[Built, Evaluation]] = []
    doubts, errors = built.doubts, []
    for reading in [built, *_on_file_envs(built)]:
        if scored and _shows_the_same(reading, built):  # that is only for a policy that reads its masks there
            continue
        try:
            scored.append((reading, score_policy(reading, start, limit, **keywords)))
        except Exception as error:
            errors.append(error)
    if not scored:
        if kind := _kind_on_which_it_beats(built, doubts.other_kinds, limit, UNTRAINED_GAP):
            errors[0].add_note(f"It was shown 'cells', and plays well on {kind!r}; {_say(kind)}.")
        if doubts.skipped_main:
            errors[0].add_note(f"Note that {MAIN_SKIPPED}.")
        raise errors[0]
    best, score = min(scored, key=lambda pair: round(pair[1].result.gap, 9))
    if doubts.skipped_main and score.result.gap > UNTRAINED_GAP:
        raise InputError(f"it plays as if untrained, and {MAIN_SKIPPED}")
    better = CLEARLY_BETTER * (1 + score.result.gap) - 1
    if kind := _kind_on_which_it_beats(built, doubts.other_kinds, limit, better):
        raise InputError(
            f"nothing says which observation this policy reads, and it plays far better on {kind!r} "
            f"than on 'cells'; {_say(kind)}"
        )
    if doubts.bare_env and _kind_on_which_it_beats(built, [doubts.bare_env], limit, better):
        raise InputError(
            "it is scored through the wrappers that it trained under, and plays far better without them; let the "
            "policy take what the wrapped env returns, and not apply the wrappers again"
        )
    if best is not built:
        score = score._replace(note="it was scored on its file's own env, where it plays best")
    return best, score


def as_meant(built: Built, start: int, limit: int) -> Built:
    """For a policy that is to be watched. It is scored only if there is a doubt that a score would settle."""
    built.doubts.require_reset_said()
    if built.doubts.skipped_main or _on_file_envs(built):
        return score_as_meant(built, start, limit, episodes=TRIAL_EPISODES)[0]
    return built


def _on_file_envs(built: Built) -> list[Built]:
    return [reading for env in built.doubts.file_envs for reading in _on_env(built, env)]


def _on_env(built: Built, env: Any) -> list[Built]:
    """The policy on an env of its file's, if that is of the same game under the same rules."""
    try:
        theirs, ours = WrappedEnv(env), WrappedEnv(built.env)
        if theirs.setup.level_set or theirs.setup.observer.game != ours.setup.observer.game:
            return []
        if theirs.active(observations=False):
            solve(env)  # which refuses an env that changes the rules
    except Exception:  # it is no env of ours, or cannot be stepped
        return []
    readings = [built._replace(env=env)]
    if theirs.active() and is_table(built.policy):
        table = np.asarray(built.policy)
        readings.append(built._replace(env=env, policy=lambda shown: table[shown]))
    return readings


def _shows_the_same(reading: Built, built: Built) -> bool:
    theirs, ours = WrappedEnv(reading.env), WrappedEnv(built.env)
    return not theirs.active() and theirs.setup.observer.kind == ours.setup.observer.kind


def _kind_on_which_it_beats(built: Built, envs: Sequence[EnvLike], limit: int, gap: float) -> str | None:
    """The kind of observation of the env on which a short trial is best, if that is clearly under this gap."""
    found, keywords = {}, {"reset": False} | built.keywords
    for env in envs if gap > 0 else ():
        with suppress(Exception):  # it cannot play there
            trial = simulate(env, built.policy, TRIAL_EPISODES, limit=limit, progress=_silently, **keywords)
            if trial.pen_rate:
                found[WrappedEnv(env).setup.observer.kind] = trial.gap + 2 * trial.standard_error
    return min((kind for kind in found if found[kind] < gap), key=found.__getitem__, default=None)


def _say(kind: str) -> str:
    return f'if that is what it reads, end its file with `observation = "{kind}"`, or pass --observation {kind}'


def _silently(*_: object) -> None:
    pass
