"""From an agent to its score, as `rodeo evaluate` prints them."""

import math
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from rodeo_agents.common.learner import Learner
from rodeo_agents.scoring.choice import Chosen
from rodeo_agents.scoring.scores import score_or_refuse
from rodeo_agents.studies import Task, final_score, our_env, usual_count
from rodeo_agents.user_code import BoundPolicy, Program
from rodeo_env.adapters import diagnose
from rodeo_env.core import Game
from rodeo_env.envs import LevelSet
from rodeo_env.evaluation import SHORTEST_LIMIT, require_gap, require_room, time_limit
from rodeo_env.solver import Progress, cached_solution
from rodeo_env.utils import InputError, percent

MISTAKES_DRAWN = 4

Row = dict[str, Any]


class Assessment(NamedTuple):
    """It holds no object of the user's, so it can leave their process."""

    title: str
    game: Game
    figures: dict[str, Any]  # what `--json` prints
    why_sampled: str | None = None
    mistakes: list[dict[str, Any]] | None = None  # the worst, if they were asked for and could be found
    label: str | None = None  # in place of the corral's name

    def row(self) -> Row:
        words = None
        if self.mistakes:
            worst = self.mistakes[0]
            words = (
                f"bull {tuple(worst['bull'])}, robot {tuple(worst['robot'])}: {worst['move']} in place of "
                f"{worst['best_move']} loses {worst['lost']:.3g} rounds"
            )
        about = {"mistakes": self.mistakes or [], "why_sampled": self.why_sampled, "game": self.game.describe()}
        if self.why_sampled:
            about["note"] = f"sampled, since {self.why_sampled}"
        return self.figures | {"worst_mistake": words} | about


@dataclass(frozen=True)
class Assessor:
    """What is asked of each agent. It can be sent to another process."""

    rules: dict[str, Any] = field(default_factory=dict)  # keywords of `Game`, over a saved agent's own
    observation: str | None = None
    main: bool | None = None
    limit: int | None = None
    deterministic: bool | None = None
    worst: int = 0
    wants_losses: bool = False
    wants_diagnosis: bool = False
    plot: Path | None = None  # absolute

    def limit_on(self, game: Game, progress: Progress | None = None) -> int:
        require_room(game)
        is_hopeless, limit = cached_solution(game, progress).t_star == math.inf, self.limit
        if limit is None:
            limit = SHORTEST_LIMIT if is_hopeless else time_limit(game, progress=progress)
        require_gap(game, limit)
        return limit

    def assess(
        self, game: Game, chosen: Chosen, program: Program | None = None, progress: Progress | None = None
    ) -> Assessment:
        """An agent of the user's comes with its `program`."""
        levels = getattr(chosen.agent, "level_set", None)
        if levels and "corral" not in self.rules:
            if self.wants_losses or self.wants_diagnosis:
                raise InputError(
                    "this agent is scored on a set of levels, and its mistakes, its diagnosis and a row in a table "
                    "need one corral; add --corral"
                )
            return self._on_unseen_levels(levels, game, chosen, progress)
        limit = self.limit_on(game, progress)
        built = program.build(game, limit) if program else chosen.ours(game)
        score = score_or_refuse(built, game.start, limit, deterministic=self.deterministic, progress=progress)
        losses = score.lost_rounds(progress) if self.wants_losses else None
        figures = score.figures() | {"t_star": cached_solution(game).t_star, "limit": limit}
        figures["conditions"] = str(score.result.conditions)
        if self.worst:
            figures["worst"] = [mistake.as_dict() for mistake in losses.worst(self.worst)] if losses else []
        if self.wants_diagnosis:
            diagnosis = diagnose(built.env, built.policy, start=game.start, bounded=True, **built.keywords)
            figures["diagnosis"] = diagnosis.as_dict()
        if losses and self.plot:
            losses.plot(self.plot)
        mistakes = [mistake.as_dict() for mistake in losses.worst(MISTAKES_DRAWN)] if losses else None
        return Assessment(chosen.title, game, figures, score.why_sampled, mistakes)

    def _on_unseen_levels(self, levels: LevelSet, game: Game, chosen: Chosen, progress: Progress | None) -> Assessment:
        assert isinstance(chosen.agent, Learner)
        task = Task.of_levels(LevelSet.of(**levels.keywords | game.options), usual_count(chosen.agent.settings.steps))
        built = BoundPolicy(chosen.agent, our_env(task))
        task = replace(task, limit=self.limit or task.limit)
        score = final_score(task, built, deterministic=self.deterministic, progress=progress)
        figures = score.figures() | {"t_star": task.t_star, "limit": task.limit}
        figures["conditions"] = str(score.result.conditions)
        return Assessment(chosen.title, game, figures, label=task.label)


def gap_in_words(figures: Row) -> str:
    if "sampled" not in figures:
        return percent(figures["gap"])
    return f"≈ {percent(figures['gap'])} (95% interval {percent(figures['gap_low'])} to {percent(figures['gap_high'])})"
