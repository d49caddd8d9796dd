"""A study's folder: the runs that it holds, and which runs of a plan they are."""

import json
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from rodeo_agents.common import migrations, storage
from rodeo_agents.common.registry import AGENTS
from rodeo_agents.studies.planning.agent_specs import LearnerSpec, UserAgentSpec
from rodeo_agents.studies.planning.plan import Plan, Run, RunKey
from rodeo_env.evaluation import REPORT_FIELDS
from rodeo_env.utils import UNKNOWN, InputError, to_json, write_atomically

FORMAT = 5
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

    @property
    def name(self) -> str:
        return self.record["agent"]["name"]

    @property
    def is_scored_again(self) -> bool:
        """On resuming, a user's policy that does not train is: that is cheap, and not all that it reads is seen."""
        return self.record["agent"]["kind"] is None and not (self.score and self.score["curve"])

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
            self.settings = migrations.upgraded_study(self.settings, [run.record for run in runs], _CLASSES)
            self.accepted, self.earlier_defaults = self.settings["accepted_edits"], self.settings["earlier_defaults"]
            self.planned = [
                RunKey.of(each["game"], each["agent"], seed)
                for each in self.settings["planned_runs"]
                for seed in each["seeds"]
            ]
        except (KeyError, TypeError, AttributeError):
            raise InputError(f"{folder / SETTINGS} is damaged") from None
        games, names = list(self.settings["corrals"].values()), list(self.settings["agents"])

        def place(run: StoredRun) -> tuple[int, int, int]:
            game = next((at for at, each in enumerate(games) if each.items() <= run.identity["game"].items()), 0)
            name = run.record["agent"]["name"]
            return game, names.index(name) if name in names else len(names), run.identity["seed"] or 0

        self.runs = sorted(runs, key=place)

    @property
    def test_levels(self) -> int | None:
        return self.runs[0].identity["game"].get("test_levels") if self.runs else None

    def continued(self, plan: Plan) -> Plan:
        """The plan under the limits and the defaults with which this study began."""
        tasks, agents = list(plan.tasks), list(plan.agents)
        for at, task in enumerate(tasks):
            games = (run.identity["game"] for run in self.runs)
            limits = (
                game["limit"] for game in games if json.loads(to_json(task.source.keywords)).items() <= game.items()
            )
            tasks[at] = replace(task, limit=next(limits, task.limit))
        for at, each in enumerate(agents):
            if isinstance(each, LearnerSpec):
                earlier = (self.earlier_defaults.get(each.family) or self.earlier_defaults.get(each.kind, {})).items()
                kept = {
                    k: v
                    for k, v in earlier
                    if k not in each.setting and getattr(each.settings, k) == getattr(type(each.settings), k)
                }
                agents[at] = replace(each, settings=replace(each.settings, **kept))
        return replace(plan, tasks=tasks, agents=agents)

    def matched(self, runs: list[Run]) -> dict[int, StoredRun]:
        """By its number, each run that has been begun, perhaps before an edit. Every stored run must be one of them."""
        by_name = {(run.spec.name, key_of(run.identity["game"]), run.seed): at for at, run in enumerate(runs)}
        by_identity, found = defaultdict(list), dict[int, StoredRun]()
        for number, run in enumerate(runs):
            by_identity[key_of(run.identity)].append(number)
        for stored in self.runs:
            identity = _completed(stored, runs)
            numbers = by_identity[key_of(identity)]
            namesake = by_name.get((stored.name, key_of(identity["game"]), identity["seed"]))
            if namesake is not None and _is_same_but_for_edits(identity, runs[namesake]):
                numbers = [namesake, *numbers]
            free = [number for number in numbers if number not in found]
            if not free:
                raise InputError(f"cannot resume {self.folder}: {_why_not(self.folder, stored, identity, runs)}")
            found[free[0]] = replace(stored, record=stored.record | {"identity": identity})
        return found

    def _record_in(self, place: Path) -> dict[str, Any] | None:
        found = []
        for name in (SCORE, storage.HEADER):
            with suppress(InputError, FileNotFoundError):
                found.append(read_document(place / name))
        if not found and not storage.holds_agent(place):
            return None
        slug = place.parent.name if place != self.folder else next(iter(self.settings["corrals"]))
        record: dict[str, Any] | None
        if (place / RUN).exists():
            record = migrations.upgraded_record(read_document(place / RUN))
        else:
            record = migrations.described_run(self.settings, self.folder, slug, found[0], _CLASSES) if found else None
        if record is None or any(each.get("seed") != record["identity"]["seed"] for each in found):
            raise InputError(f"{place} holds the files of another run; move them away to run it anew")
        return record


def write_settings(
    folder: Path,
    plan: Plan,
    job: str,
    command: str,
    earlier_defaults: dict[str, Any],
    accepted: dict[str, Any],
    planned: Iterable[RunKey],
) -> None:
    """Write a study's settings. `planned` has every run that it needs in order to be finished."""
    seeds = defaultdict(list)
    for key in planned:
        seeds[key.game, key.agent].append(key.seed)
    document = {
        "format": FORMAT,
        "command": command,
        "job": job,
        **plan.as_dict(),
        "earlier_defaults": earlier_defaults,
        "accepted_edits": accepted,
        "planned_runs": [
            {"game": json.loads(game), "agent": agent, "seeds": own} for (game, agent), own in seeds.items()
        ],
    }
    write_atomically(folder / SETTINGS, to_json(document) + "\n")


def write_record(folder: Path, run: Run) -> None:
    write_atomically(folder / RUN, json.dumps({"format": FORMAT, **run.described()}, indent=1) + "\n")


def write_score(folder: Path, score: dict[str, Any]) -> None:
    write_atomically(folder / SCORE, to_json({"format": FORMAT} | score, indent=None) + "\n")


def read_score(folder: Path, identity: dict[str, Any]) -> dict[str, Any] | None:
    """None if there is none that can be used as it is."""
    with suppress(InputError, FileNotFoundError):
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


def apart_from_code(agent: dict[str, Any], states_observation: bool) -> dict[str, Any]:
    """An agent's identity, without what an edit of a user's file or a new release can change."""
    edited = {"code", "arguments", "revision"}
    if states_observation:
        edited.add("observation")
    return {name: value for name, value in agent.items() if name not in edited}


def differences(was: Any, now: Any, name: str = "") -> Iterator[str]:
    if isinstance(was, dict) and isinstance(now, dict):
        for key in was | now:
            yield from differences(was.get(key, "left out"), now.get(key, "left out"), key)
    elif was != now:
        words = {"corral": "its corral has other rows"} | migrations.WORDS_FOR_DIFFERENCES
        yield words.get(name, f"{name} was {was}, now {now}")


def _completed(stored: StoredRun, runs: list[Run]) -> dict[str, Any]:
    namesake = next((run for run in runs if run.spec.name == stored.record["agent"]["name"]), None)
    if namesake is None:
        return stored.identity
    thing = namesake.spec.agent.thing if isinstance(namesake.spec, UserAgentSpec) else None
    return migrations.completed_identity(stored.record, namesake.identity, thing)


def _why_not(study: Path, stored: StoredRun, identity: dict[str, Any], runs: list[Run]) -> str:
    name, corral = stored.record["agent"]["name"], stored.record["corral_name"]
    if any(run.identity == identity for run in runs):
        return (
            f"{stored.folder} holds the files of another run (seed {identity['seed']}); move them away to run it anew"
        )
    growth = "a study can only grow, so keep it in the command"
    namesakes = [run for run in runs if run.spec.name == name]
    for spec in (run.spec for run in runs if run.spec.family == stored.record["agent"]["family"]):
        if isinstance(spec, UserAgentSpec) and spec.load_error:
            return f"{spec.family} cannot be loaded ({spec.load_error}); fix that first"
    if not namesakes:
        return (
            f"it holds runs of {name}; {growth}. To give only some rows more seeds, copy them with "
            f"`rodeo report {study} --only NAME --out PART`, resume PART, and merge the two with `rodeo report`"
        )
    on_corral = [run for run in namesakes if run.task.test or run.task.game.corral.name == corral]
    if not on_corral:
        planned = ", ".join(dict.fromkeys(run.task.label for run in runs))
        return f"it holds runs on {corral}, which is not among {planned}; {growth}"
    nearest = min((list(differences(_to_compare(identity), _to_compare(run.identity))) for run in on_corral), key=len)
    if not nearest:
        return f"it holds seed {identity['seed']}, which is not among the seeds; {growth}"
    return f"{name} ran with other settings: {'; '.join(nearest)}. Undo that, or use another folder"


def _to_compare(identity: dict[str, Any]) -> dict[str, Any]:
    return {"game": identity["game"], "agent": apart_from_code(identity["agent"], False)}


def _is_same_but_for_edits(identity: dict[str, Any], run: Run) -> bool:
    states = isinstance(run.spec, UserAgentSpec) and run.spec.states_observation
    return apart_from_code(identity["agent"], states) == apart_from_code(run.identity["agent"], states)
