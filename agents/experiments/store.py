"""A study's folder: the runs that it holds, and which runs of a plan they are."""

import json
import math
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from rodeo_agents import migrations, storage
from rodeo_agents.experiments.entrants import Learning, Own
from rodeo_agents.experiments.fingerprint import digest
from rodeo_agents.experiments.plan import Plan, Run
from rodeo_agents.registry import AGENTS
from rodeo_env.evaluation import REPORT_FIELDS
from rodeo_env.utils import UNKNOWN, InputError, to_json, write_atomically

FORMAT = 3
SETTINGS, RUN, SCORE = "settings.json", "run.json", "score.json"
OTHER_FIELDS = ("corral", "agent", "seed", "steps", "seconds", "curve", "penned_in_round", "lost_rounds", "worst")
_CLASSES = {kind: entry.settings_class for kind, entry in AGENTS.items() if entry.settings_class}


@dataclass(frozen=True)
class StoredRun:
    folder: Path
    record: dict[str, Any]  # its `run.json`

    @property
    def identity(self) -> dict[str, Any]:
        return self.record["identity"]

    @cached_property
    def score(self) -> dict[str, Any] | None:
        return read_score(self.folder, self.identity)


class Study:
    """What a folder holds. Opening it changes nothing."""

    def __init__(self, folder: Path) -> None:
        if not (folder / SETTINGS).is_file():
            raise InputError(f"{folder} holds no study: it has no {SETTINGS}")
        self.folder, self.settings = folder, read_document(folder / SETTINGS)
        try:
            places = [folder] if self.settings["job"] == "train" else sorted(folder.glob("agents/*/*/"))
            runs = [StoredRun(place, record) for place in places if (record := self._record_in(place))]
            self.earlier_defaults = migrations.earlier_defaults(self.settings, _CLASSES)
        except (KeyError, TypeError, AttributeError):
            raise InputError(f"{folder / SETTINGS} is damaged") from None
        games, names = list(self.settings["corrals"].values()), list(self.settings["agents"])

        def place(run: StoredRun) -> tuple[int, int, int]:
            game = next((at for at, each in enumerate(games) if each.items() <= run.identity["game"].items()), 0)
            name = run.record["agent"]["name"]
            return game, names.index(name) if name in names else len(names), run.identity["seed"] or 0

        self.runs = sorted(runs, key=place)

    def continued(self, plan: Plan) -> Plan:
        """The plan under the limits and the defaults with which this study began."""
        arenas, agents = list(plan.arenas), list(plan.agents)
        for at, arena in enumerate(arenas):
            games = (run.identity["game"] for run in self.runs)
            limits = (
                game["limit"] for game in games if json.loads(to_json(arena.source.keywords)).items() <= game.items()
            )
            arenas[at] = replace(arena, limit=next(limits, arena.limit))
        for at, each in enumerate(agents):
            if isinstance(each, Learning):
                earlier = self.earlier_defaults.get(each.kind or "", {}).items()
                kept = {
                    k: v
                    for k, v in earlier
                    if k not in each.setting and getattr(each.settings, k) == getattr(type(each.settings), k)
                }
                agents[at] = replace(each, settings=replace(each.settings, **kept))
        return replace(plan, arenas=arenas, agents=agents)

    def folders_of(self, runs: list[Run]) -> dict[int, Path]:
        """By its number, the folder of each run that has been begun. Every stored run must be one of them."""
        unmatched, folders = defaultdict(list), {}
        for number, run in enumerate(runs):
            unmatched[key_of(run.identity)].append(number)
        for stored in self.runs:
            identity = _completed(stored, runs)
            numbers = sorted(
                unmatched[key_of(identity)], key=lambda at: runs[at].entrant.name != stored.record["agent"]["name"]
            )
            if not numbers:
                raise InputError(f"cannot resume {self.folder}: {_why_not(stored, identity, runs)}")
            _require_same_inputs(stored, runs[numbers[0]])
            unmatched[key_of(identity)].remove(numbers[0])
            folders[numbers[0]] = stored.folder
        return folders

    def _record_in(self, place: Path) -> dict[str, Any] | None:
        found = []
        for name in (SCORE, storage.HEADER):
            with suppress(InputError, OSError):
                found.append(read_document(place / name))
        if not found and not storage.holds_agent(place):
            return None
        slug = place.parent.name if place != self.folder else next(iter(self.settings["corrals"]))
        record: dict[str, Any] | None
        if (place / RUN).exists():
            record = read_document(place / RUN)
        else:
            record = migrations.described_run(self.settings, self.folder, slug, found[0], _CLASSES) if found else None
        if record is None or any(each.get("seed") != record["identity"]["seed"] for each in found):
            raise InputError(f"{place} holds the files of another run; move them away to run it anew")
        return record


def write_settings(folder: Path, plan: Plan, job: str, command: str, earlier_defaults: dict[str, Any]) -> None:
    document = {
        "format": FORMAT,
        "command": command,
        "job": job,
        **plan.as_dict(),
        "earlier_defaults": earlier_defaults,
    }
    write_atomically(folder / SETTINGS, to_json(document) + "\n")


def write_record(folder: Path, run: Run) -> None:
    write_atomically(folder / RUN, json.dumps({"format": FORMAT, **run.described()}, indent=1) + "\n")


def write_score(folder: Path, score: dict[str, Any]) -> None:
    write_atomically(folder / SCORE, to_json({"format": FORMAT} | score, indent=None) + "\n")


def read_score(folder: Path, identity: dict[str, Any]) -> dict[str, Any] | None:
    """None if there is none that can be used as it is."""
    with suppress(InputError, OSError):
        score = read_document(folder / SCORE)
        if score.keys() >= {*REPORT_FIELDS, *OTHER_FIELDS} and (upgraded := migrations.upgraded_score(score, identity)):
            return with_numbers(upgraded)
    return None


def with_numbers(score: dict[str, Any]) -> dict[str, Any]:
    """JSON has null for infinity, and a word for NaN."""
    return score | {name: {None: math.inf, UNKNOWN: math.nan}.get(score[name], score[name]) for name in REPORT_FIELDS}


def read_document(path: Path) -> dict[str, Any]:
    try:
        document = json.loads(path.read_bytes())
        is_newer = document["format"] > FORMAT
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{path} is damaged") from None
    if is_newer:
        raise InputError(f"{path} has a newer format than this Rodeo reads; upgrade Rodeo")
    return document


def key_of(identity: dict[str, Any]) -> str:
    return json.dumps(identity, sort_keys=True)


def differences(was: Any, now: Any, name: str = "") -> Iterator[str]:
    if isinstance(was, dict) and isinstance(now, dict):
        for key in was | now:
            yield from differences(was.get(key, "left out"), now.get(key, "left out"), key)
    elif was != now:
        words = {
            "corral": "its corral has other rows",
            "code": "its code or its arguments have been edited",
            "known_only_in": "an earlier release did not record its arguments, so resume each study first",
        }
        yield words.get(name, f"{name} was {was}, now {now}")


def _completed(stored: StoredRun, runs: list[Run]) -> dict[str, Any]:
    namesake = next((run for run in runs if run.entrant.name == stored.record["agent"]["name"]), None)
    if not stored.record.get("is_upgraded") or namesake is None:
        return stored.identity
    thing = namesake.entrant.agent.thing if isinstance(namesake.entrant, Own) else None
    return migrations.completed_identity(stored.identity, namesake.identity, thing)


def _why_not(stored: StoredRun, identity: dict[str, Any], runs: list[Run]) -> str:
    name, corral = stored.record["agent"]["name"], stored.record["corral_name"]
    if any(run.identity == identity for run in runs):
        return (
            f"{stored.folder} holds the files of another run (seed {identity['seed']}); move them away to run it anew"
        )
    growth = "a study can only grow, so keep it in the command"
    namesakes = [run for run in runs if run.entrant.name == name]
    if not namesakes:
        return f"it holds runs of {name}; {growth}"
    on_corral = [run for run in namesakes if run.arena.test or run.arena.game.corral.name == corral]
    if not on_corral:
        planned = ", ".join(dict.fromkeys(run.arena.label for run in runs))
        return f"it holds runs on {corral}, which is not among {planned}; {growth}"
    nearest = min((list(differences(identity | {"seed": run.seed}, run.identity)) for run in on_corral), key=len)
    if not nearest:
        return f"it holds seed {identity['seed']}, which is not among the seeds; {growth}"
    return f"{name} ran with other settings: {'; '.join(nearest)}. Undo that, or use another folder"


def _require_same_inputs(stored: StoredRun, run: Run) -> None:
    """The modules and the data that a user's code read are a part of it."""
    if isinstance(run.entrant, Own) and stored.score:
        for name, was in stored.score.get("inputs", {}).items():
            path = run.entrant.agent.folder / name
            if not path.is_file() or digest(path.read_bytes()) != was:
                raise InputError(
                    f"{path} has been edited since {stored.folder} began; undo that, or use another folder"
                )
