"""Score one agent, and gather everything that `rodeo evaluate` prints about it."""

import math
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from rodeo_agents.common.learner import Learner
from rodeo_agents.scoring.choice import Chosen
from rodeo_agents.scoring.scores import Evaluation, score_or_refuse
from rodeo_agents.studies import Task, final_score, our_env, usual_count
from rodeo_agents.user_code import BoundPolicy, Program
from rodeo_env.adapters import diagnose, is_table
from rodeo_env.core import Game
from rodeo_env.envs import LevelSet
from rodeo_env.evaluation import SHORTEST_LIMIT, LostRounds, require_gap, require_room, time_limit
from rodeo_env.solver import Progress, cached_solution
from rodeo_env.utils import CriticError, InputError, percent

MISTAKES_KEPT = 4  # for an agent's row

Row = dict[str, Any]  # one agent's results, by the names that `--json` and `--csv` give them


class Assessment(NamedTuple):
    """One agent's results. It holds no object of the user's, so it can leave their process.

    Attributes:
        title: The agent's name for display.
        game: The game on which it was scored.
        metrics: The results that `--json` prints.
        why_sampled: The reason why the score is not exact, if it is not.
        mistakes: The worst mistakes, if `wants_losses` was set and they could be found.
        label: A name to show in place of the corral's.
    """

    title: str
    game: Game
    metrics: dict[str, Any]
    why_sampled: str | None = None
    mistakes: list[dict[str, Any]] | None = None
    label: str | None = None

    def row(self) -> Row:
        """Return the metrics, with the mistakes and the game, as a row for a table of several agents."""
        row = self.metrics | {
            "worst_mistake": _mistake_in_words(self.mistakes[0]) if self.mistakes else None,
            "mistakes": self.mistakes or [],
            "why_sampled": self.why_sampled,
            "game": self.game.describe(),
        }
        if self.why_sampled:
            row["note"] = f"sampled, since {self.why_sampled}"
        return row


@dataclass(frozen=True)
class Assessor:
    """The settings with which agents are scored, and the scoring itself. It can be sent to another process.

    Attributes:
        rules: Keywords of `Game`, which override a saved agent's own.
        observation: The kind of observation for a user's agent whose file states none.
        main: Whether a user's script has its main block run.
        limit: The time limit, or None for the game's usual one.
        deterministic: The keyword of `evaluate`. False scores the distribution that an agent samples from.
        worst: The number of mistakes to list among the metrics.
        wants_losses: Whether to find where the agent loses rounds, which `worst` and `plot` need.
        wants_diagnosis: Whether to compare a learner's critic with the truth.
        plot: The absolute path at which to draw the lost rounds.
    """

    rules: dict[str, Any] = field(default_factory=dict)
    observation: str | None = None
    main: bool | None = None
    limit: int | None = None
    deterministic: bool | None = None
    worst: int = 0
    wants_losses: bool = False
    wants_diagnosis: bool = False
    plot: Path | None = None

    def limit_on(self, game: Game, progress: Progress | None = None) -> int:
        """Solve a game and return the time limit for it. A game that is too large, or has no gap, is refused."""
        require_room(game)
        is_hopeless = cached_solution(game, progress).t_star == math.inf
        limit = self.limit
        if limit is None:
            limit = SHORTEST_LIMIT if is_hopeless else time_limit(game, progress=progress)
        require_gap(game, limit)
        return limit

    def assess(
        self, game: Game, chosen: Chosen, program: Program | None = None, progress: Progress | None = None
    ) -> Assessment:
        """Score an agent on a game, and draw the plot if one was asked for and the lost rounds can be found.

        A user's agent needs its `program`. An agent that was trained on a set of levels is scored on unseen levels,
        unless the rules name a corral. On levels, a request for losses or a diagnosis raises `InputError`.
        """
        levels = getattr(chosen.agent, "level_set", None)
        if levels and "corral" not in self.rules:
            if self.wants_losses or self.wants_diagnosis:
                raise InputError(
                    "this agent is scored on a set of levels, but listing mistakes, diagnosing and writing a table "
                    "row need one corral; add --corral"
                )
            return self._on_unseen_levels(levels, game, chosen, progress)

        limit = self.limit_on(game, progress)
        bound = program.build(game, limit) if program else chosen.ours(game)
        score = score_or_refuse(bound, game.start, limit, deterministic=self.deterministic, progress=progress)
        losses = score.lost_rounds(progress) if self.wants_losses else None
        metrics = _metrics_of(score, cached_solution(game).t_star, limit)
        if self.worst:
            metrics["worst"] = _worst_mistakes(losses, self.worst) if losses else []
        if self.wants_diagnosis:
            metrics["diagnosis"] = _diagnosis_of(bound, game)
        if losses and self.plot:
            losses.plot(self.plot)
        mistakes = _worst_mistakes(losses, MISTAKES_KEPT) if losses else None
        return Assessment(chosen.title, game, metrics, score.why_sampled, mistakes)

    def _on_unseen_levels(self, levels: LevelSet, game: Game, chosen: Chosen, progress: Progress | None) -> Assessment:
        """Score an agent on levels like those that it was trained on, under this game's rules."""
        assert isinstance(chosen.agent, Learner)
        level_keywords = levels.keywords | game.options
        test_level_count = usual_count(chosen.agent.settings.steps)
        task = Task.of_levels(LevelSet.of(**level_keywords), test_level_count)
        bound = BoundPolicy(chosen.agent, our_env(task))
        task = replace(task, limit=self.limit or task.limit)
        score = final_score(task, bound, deterministic=self.deterministic, progress=progress)
        metrics = _metrics_of(score, task.t_star, task.limit)
        return Assessment(chosen.title, game, metrics, label=task.label)


def gap_in_words(metrics: Row) -> str:
    """Format the gap as a percentage, with its interval if it was sampled."""
    gap = percent(metrics["gap"])
    if "sampled" not in metrics:
        return gap
    return f"≈ {gap} (95% interval {percent(metrics['gap_low'])} to {percent(metrics['gap_high'])})"


def _diagnosis_of(bound: BoundPolicy, game: Game) -> dict[str, float]:
    """Return the metrics of an agent's own critic. A refusal gets advice for a command, which has no keywords."""
    try:
        return diagnose(bound.env, bound.policy, start=game.start, bounded=True, **bound.keywords).as_dict()
    except CriticError as error:
        cause = "this agent is a table of actions, which has no critic" if is_table(bound.policy) else error.cause
        raise InputError(
            f"{cause}; leave out --diagnose. A study's curves.csv has the critic's errors for a "
            "Stable-Baselines3 model, and for a script that calls `score(policy, critic=..., discount=...)`"
        ) from None


def _metrics_of(score: Evaluation, t_star: float, limit: int) -> dict[str, Any]:
    """Return a score's metrics, with the optimum and the conditions that they were measured under."""
    return score.metrics() | {"t_star": t_star, "limit": limit, "conditions": str(score.result.conditions)}


def _worst_mistakes(losses: LostRounds, count: int) -> list[dict[str, Any]]:
    return [mistake.as_dict() for mistake in losses.worst(count)]


def _mistake_in_words(mistake: dict[str, Any]) -> str:
    return (
        f"bull {tuple(mistake['bull'])}, robot {tuple(mistake['robot'])}: {mistake['move']} in place of "
        f"{mistake['best_move']} loses {mistake['lost']:.3g} rounds"
    )
