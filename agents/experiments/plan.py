"""An experiment as data, and its claim on an output folder."""

import json
import math
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import redirect_stdout
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from statistics import fmean
from typing import Any

from rodeo_agents.experiments.listener import Listener
from rodeo_agents.own import OwnAgent
from rodeo_agents.registry import AGENTS
from rodeo_agents.settings import BEFORE_FORMAT_2, LevelsPPOSettings, Settings
from rodeo_env.core import Game
from rodeo_env.envs import LevelSet, RodeoProcgenEnv, unseen_levels
from rodeo_env.evaluation import LIMIT_IN_OPTIMA, SHORTEST_LIMIT, require_room, safe_limit, time_limit
from rodeo_env.rules import OPTIONS, Options
from rodeo_env.solver import cached_solution
from rodeo_env.utils import InputError, plain, require_empty_folder, to_json, whole_number, write_atomically

FORMAT = 2
WORKER_BYTES, BYTES_PER_STATE = 800 * 2**20, 1000
NEWER_OR_BY_RULE = ("steps", "patience", "entropy", *BEFORE_FORMAT_2)
UNSEEN_LEVELS = 1000
SETTINGS = "settings.json"


@dataclass(frozen=True)
class Arena:
    """A game in an experiment. `label` is unique there, and `slug` is safe in a file's name."""

    game: Game
    label: str
    slug: str
    t_star: float
    limit: int
    levels: LevelSet | None = None  # if these are trained on, the score is on unseen ones, and `game` is the first

    @classmethod
    def of_levels(cls, levels: LevelSet) -> "Arena":
        unseen = unseen_levels(levels, UNSEEN_LEVELS)
        games = [unseen.game_at(level) for level in unseen.numbers]
        t_star = fmean(cached_solution(game).t_star for game in games)
        limit = max(SHORTEST_LIMIT, math.ceil(LIMIT_IN_OPTIMA * min(t_star, 1e6)))
        return cls(games[0], f"{len(games):,} unseen levels", "unseen-levels", t_star, limit, levels)

    def env(self, count: int = UNSEEN_LEVELS) -> Any:
        """What an agent of ours is scored on."""
        return RodeoProcgenEnv(**unseen_levels(self.levels, count).keywords) if self.levels else self.game


Entrant = Settings | OwnAgent | None  # one of our learners, a user's agent, or one of ours that does not learn


@dataclass(frozen=True)
class Run:
    """All that a worker needs to know. An agent that does not learn has no seed."""

    arena: Arena
    kind: str
    slug: str
    settings: Entrant
    seed: int | None

    @property
    def name(self) -> str:
        return self.slug if self.seed is None else f"{self.slug}-seed{self.seed}"


@dataclass(frozen=True)
class Plan:
    arenas: list[Arena]
    agents: dict[str, Entrant]
    seeds: list[int]
    seeded: frozenset[str]  # the agents that are run once for each seed

    @classmethod
    def of(cls, games: Sequence[Game], agents: dict[str, Entrant], seeds: Sequence[int], listener: Listener) -> "Plan":
        """Solve each game, refusing one that is hopeless or too large before any training."""
        seeds = list(dict.fromkeys(whole_number("seed", seed, 0, 2**32 - 1) for seed in seeds))
        seeded = frozenset(kind for kind, entrant in agents.items() if _is_seeded(entrant))
        if "levels-ppo" in agents:
            raise InputError("levels-ppo is trained by `rodeo train ppo --levels N`; then give its folder here")
        if not games or not seeds:
            raise InputError("there must be at least one corral and one seed")
        if len(set(games)) < len(games):
            raise InputError("the same corral is given twice")
        for game in games:
            require_room(game)
        arenas: list[Arena] = []
        for number, game in enumerate(games, 1):
            progress = listener.solving(game)
            t_star = cached_solution(game, progress).t_star
            # Games on one corral are told apart by the rules in which they differ from the first.
            first = next(other for other in games if other.corral == game.corral)
            changes = [game.describe_option(name) for name in OPTIONS if getattr(game, name) != getattr(first, name)]
            label = plain(game.corral.name) + f" ({', '.join(changes)})" * bool(changes)
            slug = _slug(label) or "corral"
            while slug in [arena.slug for arena in arenas]:
                label, slug = f"{label} ({number})", f"{slug}-{number}"
            arenas.append(Arena(game, label, slug, t_star, time_limit(game, progress=progress)))
        return cls(arenas, agents, seeds, seeded)

    @classmethod
    def on_levels(cls, levels: LevelSet, settings: LevelsPPOSettings, seed: int, listener: Listener) -> "Plan":
        listener.show("unseen levels", 0, None, "solving them")
        arena = Arena.of_levels(levels)
        return cls(
            [arena], {"levels-ppo": settings}, [whole_number("seed", seed, 0, 2**32 - 1)], frozenset(["levels-ppo"])
        )

    @cached_property
    def slugs(self) -> dict[str, str]:
        """For each agent, a name that is unique and safe for a file."""
        slugs = {kind: kind for kind, entrant in self.agents.items() if not isinstance(entrant, OwnAgent)}
        for number, kind in enumerate(self.agents, 1):
            slug = _slug(Path(kind).name) or "agent"
            while kind not in slugs and slug in slugs.values():
                slug = f"{slug}-{number}"
            slugs.setdefault(kind, slug)
        return slugs

    def title(self, kind: str) -> str:
        return plain(kind) if isinstance(self.agents[kind], OwnAgent) else AGENTS[kind].title

    def runs(self) -> list[Run]:
        return [
            Run(arena, kind, self.slugs[kind], settings, seed)
            for arena in self.arenas
            for kind, settings in self.agents.items()
            for seed in (self.seeds if kind in self.seeded else [None])
        ]

    def as_dict(self) -> dict[str, Any]:
        return {
            "corrals": {arena.slug: (arena.levels or arena.game).keywords for arena in self.arenas},
            "agents": {kind: _settings_of(settings) for kind, settings in self.agents.items()},
            "seeds": self.seeds,
        }

    def claim(self, folder: Path, job: str, command: str, resume: bool, listener: Listener) -> "Plan":
        """Take a new folder, or with `resume` one that holds this same experiment, whose limits are kept."""
        path, wanted = folder / SETTINGS, {"job": job, **self.as_dict()}
        if not (resume and path.exists()):
            require_empty_folder(folder, ", or add --resume to go on" if path.exists() else "")
            if resume:
                listener.note(f"There is nothing to resume in {folder}, so this starts from the beginning.")
            limits = {arena.slug: arena.limit for arena in self.arenas}
            document = {"format": FORMAT, "command": command, **wanted, "limits": limits}
            write_atomically(path, to_json(document) + "\n")
            return self
        stored = read_document(path)
        # An option that is newer than the folder was at its default.
        stored["corrals"] = {slug: asdict(Options()) | game for slug, game in stored.get("corrals", {}).items()}
        # So was a setting, and one that is now left to the rule stays as it was.
        agents = dict(self.agents)
        for kind, settings in self.agents.items():
            if isinstance(settings, Settings) and kind in stored.get("agents", {}):
                was = stored["agents"][kind] = asdict(settings.from_saved(stored["agents"][kind]))
                kept = [
                    name
                    for name in was
                    if name in NEWER_OR_BY_RULE and getattr(settings, name) == getattr(type(settings), name)
                ]
                agents[kind] = replace(settings, **{name: was[name] for name in kept})
        wanted |= replace(self, agents=agents).as_dict()
        if changes := list(_differences({key: stored.get(key) for key in wanted}, wanted)):
            raise InputError(f"cannot resume {folder} with other settings: {'; '.join(changes)}")
        # Format 1 stored no limits, and its own had no floor of 4 × T*.
        limits = stored.get("limits") or {arena.slug: safe_limit(arena.game) for arena in self.arenas}
        return replace(self, agents=agents, arenas=[replace(arena, limit=limits[arena.slug]) for arena in self.arenas])


def run_bytes(game: Game) -> int:
    """About the most memory that one run takes."""
    return WORKER_BYTES + BYTES_PER_STATE * game.n_states


def _slug(label: str) -> str:
    return re.sub(r"[^a-z0-9]+", "-", label.lower()).strip("-")[:60]


def _settings_of(entrant: Entrant) -> dict[str, Any]:
    if isinstance(entrant, OwnAgent):
        return {"steps": entrant.steps, "observation": entrant.observation}
    return asdict(entrant) if entrant else {}


def _is_seeded(entrant: Entrant) -> bool:
    if not isinstance(entrant, OwnAgent):
        return entrant is not None
    try:
        with redirect_stdout(sys.stderr):
            return entrant.is_builder
    except InputError:
        raise
    except (Exception, SystemExit):  # its run will fail in the same way and show why, and the others will go on
        return False


def read_document(path: Path) -> dict[str, Any]:
    try:
        document = json.loads(path.read_bytes())
        is_newer = document["format"] > FORMAT
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{path} is damaged") from None
    if is_newer:
        raise InputError(f"{path} has a newer format than this Rodeo reads; upgrade Rodeo")
    return document


def _differences(was: Any, now: Any, name: str = "") -> Iterator[str]:
    if isinstance(was, dict) and isinstance(now, dict) and was.keys() == now.keys():
        for key in now:
            yield from _differences(was[key], now[key], key if name in ("", "agents", "corrals") else f"{name} {key}")
    elif isinstance(was, dict) and isinstance(now, dict):
        yield f"{name} were {', '.join(was)}, now {', '.join(now)}"
    elif was != now:
        yield f"{name} has other rows" if name.endswith(" corral") else f"{name} was {was}, now {now}"
