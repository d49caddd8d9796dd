"""From an agent's name to its figures, as `rodeo evaluate` prints them."""

import math
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from rodeo_agents.choice import Chosen
from rodeo_agents.experiments import Arena, final_score, our_env, usual_count
from rodeo_agents.learner import Learner
from rodeo_agents.own import Built, Program
from rodeo_agents.scoring import Score, score_undoubted
from rodeo_env.adapters import diagnose
from rodeo_env.core import Game
from rodeo_env.envs import LevelSet
from rodeo_env.evaluation import SHORTEST_LIMIT, LostRounds, require_gap, require_room, time_limit
from rodeo_env.solver import Progress, cached_solution
from rodeo_env.utils import InputError, percent

COLUMNS = (
    *("agent", "gap", "pen_rate", "crush_rate", "expected_return", "best_return", "gap_low", "gap_high"),
    *("worst_mistake", "error", "error_line", "game", "calls_ours"),
)
MISTAKES_DRAWN = 4

Row = dict[str, Any]


class Assessment(NamedTuple):
    chosen: Chosen
    game: Game
    score: Score
    losses: LostRounds | None
    document: dict[str, Any]  # what `--json` prints
    label: str | None = None  # in place of the corral's name

    def row(self) -> Row:
        """Its figures, with its worst mistakes."""
        worst = self.losses.worst(MISTAKES_DRAWN) if self.losses else []
        words = [
            f"bull {each.bull}, robot {each.robot}: {each.move.name} in place of {each.best_move.name} "
            f"loses {each.lost:.3g} rounds"
            for each in worst[:1]
        ]
        return self.document | {
            "worst_mistake": "".join(words) or None,
            "mistakes": [each.as_dict() for each in worst],
            "why_sampled": self.score.why_sampled,
            "game": self.game.describe(),
        }


@dataclass(frozen=True)
class Assessor:
    """What is asked of each agent. It can be sent to another process."""

    rules: dict[str, Any] = field(default_factory=dict)  # keywords of `Game`, over a saved agent's own
    observation: str | None = None
    limit: int | None = None
    deterministic: bool | None = None
    worst: int = 0
    wants_losses: bool = False
    wants_diagnosis: bool = False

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
        """For an agent of the user's, the room of its `program` has been entered."""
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
        diagnosis = {}
        if self.wants_diagnosis:
            diagnosis = diagnose(built.env, built.policy, start=game.start, bounded=True, **built.keywords).as_dict()
        score = score_undoubted(built, game.start, limit, deterministic=self.deterministic, progress=progress)
        losses = score.lost_rounds(progress) if self.wants_losses else None
        document = score.figures() | {"t_star": cached_solution(game).t_star, "limit": limit}
        if self.worst:
            document["worst"] = [mistake.as_dict() for mistake in losses.worst(self.worst)] if losses else []
        return Assessment(chosen, game, score, losses, document | ({"diagnosis": diagnosis} if diagnosis else {}))

    def _on_unseen_levels(self, levels: LevelSet, game: Game, chosen: Chosen, progress: Progress | None) -> Assessment:
        assert isinstance(chosen.agent, Learner)
        arena = Arena.of_levels(LevelSet.of(**levels.keywords | game.options), usual_count(chosen.agent.settings.steps))
        arena, built = replace(arena, limit=self.limit or arena.limit), Built(chosen.agent, our_env(arena))
        score = final_score(arena, built, deterministic=self.deterministic, progress=progress)
        return Assessment(
            chosen, game, score, None, score.figures() | {"t_star": arena.t_star, "limit": arena.limit}, arena.label
        )


def failed(program: Program, error: BaseException) -> Row:
    failure = program.explain(error)
    return {"error": failure.words, "error_line": failure.line, "error_source": failure.source}


def gap_in_words(figures: Row) -> str:
    if "sampled" not in figures:
        return percent(figures["gap"])
    return f"≈ {percent(figures['gap'])} (95% interval {percent(figures['gap_low'])} to {percent(figures['gap_high'])})"
