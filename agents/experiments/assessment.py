"""From an agent's name to its figures, as `rodeo evaluate` prints them."""

import math
import sys
from contextlib import redirect_stdout
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from rodeo_agents.choice import Chosen, choose
from rodeo_agents.experiments.plan import Arena
from rodeo_agents.experiments.scoring import Score, score_policy
from rodeo_agents.own import OwnAgent
from rodeo_env.adapters import diagnose
from rodeo_env.core import Game
from rodeo_env.envs import LevelSet
from rodeo_env.evaluation import SHORTEST_LIMIT, LostRounds, require_gap, require_room, time_limit
from rodeo_env.solver import Progress, cached_solution
from rodeo_env.utils import InputError, plain

COLUMNS = (
    *("agent", "gap", "pen_rate", "crush_rate", "expected_return", "best_return", "gap_low", "gap_high"),
    *("worst_mistake", "error", "error_line", "game"),
)


class Assessment(NamedTuple):
    chosen: Chosen
    game: Game
    score: Score
    losses: LostRounds | None
    document: dict[str, Any]  # what `--json` prints
    label: str | None = None  # in place of the corral's name


@dataclass(frozen=True)
class Assessor:
    """What is asked of each agent. It can be sent to another process."""

    rules: dict[str, Any] = field(default_factory=dict)  # keywords of `Game`, over a saved agent's own
    observation: str = "cells"
    limit: int | None = None
    deterministic: bool = True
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

    def assess(self, game: Game, chosen: Chosen, progress: Progress | None = None) -> Assessment:
        levels = getattr(chosen.agent, "level_set", None)
        if levels and "corral" not in self.rules:
            if self.wants_losses or self.wants_diagnosis:
                raise InputError(
                    "this agent is scored on a set of levels, and its mistakes, its diagnosis and a row in a table "
                    "need one corral; add --corral"
                )
            return self._on_unseen_levels(levels, game, chosen, progress)
        limit = self.limit_on(game, progress)
        with redirect_stdout(sys.stderr):
            policy, env = chosen.build(game, limit)
            diagnosis = diagnose(env, policy, start=game.start, bounded=True).as_dict() if self.wants_diagnosis else {}
            score = score_policy(game, env, policy, limit, self.deterministic, progress=progress)
        losses = score.lost_rounds(progress) if self.wants_losses else None
        document = score.figures() | {"t_star": cached_solution(game).t_star, "limit": limit}
        if self.worst:
            document["worst"] = [mistake.as_dict() for mistake in losses.worst(self.worst)] if losses else []
        return Assessment(chosen, game, score, losses, document | ({"diagnosis": diagnosis} if diagnosis else {}))

    def _on_unseen_levels(self, levels: LevelSet, game: Game, chosen: Chosen, progress: Progress | None) -> Assessment:
        arena = Arena.of_levels(LevelSet.of(**levels.keywords | game.options))
        score = score_policy(
            game, arena.env(), chosen.agent, self.limit or arena.limit, self.deterministic, progress=progress
        )
        return Assessment(
            chosen,
            game,
            score,
            None,
            score.figures() | {"t_star": arena.t_star, "limit": self.limit or arena.limit},
            arena.label,
        )

    def row(self, name: str) -> dict[str, Any]:
        """An agent's figures with its worst mistake, or its error."""
        agent = None
        try:
            game, [chosen] = choose([name], self.rules, self.observation)
            agent = chosen.agent
            found = self.assess(game, chosen)
        except BaseException as error:  # a call of `exit`, too
            if not isinstance(agent, OwnAgent) and not isinstance(error, InputError):
                raise
            words, line = agent.explain(error) if isinstance(agent, OwnAgent) else (plain(str(error)), None)
            return {"error": words, "error_line": line}
        worst = [
            f"bull {each.bull}, robot {each.robot}: {each.move.name} in place of {each.best_move.name} "
            f"loses {each.lost:.3g} rounds"
            for each in (found.losses.worst(1) if found.losses else ())
        ]
        return found.document | {"worst_mistake": "".join(worst) or None, "game": found.game.describe()}
