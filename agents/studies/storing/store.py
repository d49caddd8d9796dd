"""A study's folder: its files, and the runs that it holds."""

import json
import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, cast

from rodeo_agents.common import migrations, storage
from rodeo_agents.common.registry import AGENTS
from rodeo_agents.studies.planning.agent_specs import AgentSpec, LearnerSpec
from rodeo_agents.studies.planning.plan import Plan, Run, RunKey
from rodeo_agents.studies.planning.tasks import Task
from rodeo_agents.studies.records import (
    Edits,
    Measurements,
    PlannedRuns,
    RunIdentity,
    RunRecord,
    Score,
    StudySettings,
)
from rodeo_env.evaluation import REPORT_FIELDS
from rodeo_env.utils import UNKNOWN, InputError, to_json, write_atomically

FORMAT = 6  # of every document that is written; `migrations` reads the earlier ones
SETTINGS = "settings.json"
RUN = "run.json"
SCORE = "score.json"
FIGURE_FORMATS = ("png", "pdf", "svg")
REPORT_FILES = ("results.*", "curves.csv", "report.html", *(f"*.{extension}" for extension in FIGURE_FORMATS))
REQUIRED_IN_SCORE = {
    *REPORT_FIELDS,
    *("corral", "agent", "seed", "steps", "seconds", "curve", "penned_in_round", "lost_rounds", "worst"),
}
_SETTINGS_CLASSES = {kind: entry.settings_class for kind, entry in AGENTS.items() if entry.settings_class}


@dataclass(frozen=True)
class StoredRun:
    """A run that has been begun: its folder, and its `run.json`."""

    folder: Path
    record: RunRecord

    @property
    def identity(self) -> RunIdentity:
        """The identity with which the run was begun."""
        return self.record["identity"]

    @property
    def name(self) -> str:
        """The name of the run's agent."""
        return self.record["agent"]["name"]

    @property
    def is_scored_again(self) -> bool:
        """Whether resuming scores the run again, as for a user's policy that does not train or has no score yet.

        Scoring a fixed policy is cheap, and it may read things whose edits Rodeo cannot see.
        """
        is_users = self.record["agent"]["kind"] is None
        return is_users and not (self.score and self.score["curve"])

    @cached_property
    def score(self) -> Score | None:
        """The run's score, or None if it has none that can be used."""
        return read_score(self.folder, self.identity)


class Study:
    """The settings and the runs that a study's folder holds. Opening it changes nothing.

    Attributes:
        settings: Its `settings.json`, in today's format.
        accepted_edits: The edits that the user has accepted.
        earlier_defaults: For each learner, the defaults that the study began with, where a release has changed them.
        planned: Every run that it needs in order to be finished.
        runs: The runs that have been begun, by game, then by agent, then by seed.
    """

    def __init__(self, folder: Path) -> None:
        if not (folder / SETTINGS).is_file():
            raise InputError(f"{folder} holds no study: it has no {SETTINGS}")
        self.folder = folder
        document = read_document(folder / SETTINGS)
        try:
            runs = _find_runs(folder, document)
            records = [dict(run.record) for run in runs]
            self.settings = cast(StudySettings, migrations.upgraded_study(document, records, _SETTINGS_CLASSES))
            self.accepted_edits = self.settings["accepted_edits"]
            self.earlier_defaults = self.settings["earlier_defaults"]
            self.planned: list[RunKey] = []
            for planned in self.settings["planned_runs"]:
                self.planned += [RunKey.of(planned["game"], planned["agent"], seed) for seed in planned["seeds"]]
        except (KeyError, TypeError, AttributeError):
            raise InputError(f"{folder / SETTINGS} is damaged") from None
        self.runs = _in_planned_order(runs, self.settings)

    @property
    def test_levels(self) -> int | None:
        """The number of test levels of each kind that the stored runs have, if they are on a set of levels."""
        return self.runs[0].identity["game"].get("test_levels") if self.runs else None

    def continued(self, plan: Plan) -> Plan:
        """Return a plan under the time limits and the defaults with which this study began."""
        tasks = [self._with_stored_limit(task) for task in plan.tasks]
        agents = [self._with_earlier_defaults(spec) for spec in plan.agents]
        return replace(plan, tasks=tasks, agents=agents)

    def _with_stored_limit(self, task: Task) -> Task:
        keywords = json.loads(to_json(task.source.keywords))  # as they are stored
        games = (run.identity["game"] for run in self.runs)
        limits = (game["limit"] for game in games if keywords.items() <= game.items())
        return replace(task, limit=next(limits, task.limit))

    def _with_earlier_defaults(self, spec: AgentSpec) -> AgentSpec:
        """Give a learner the study's earlier default for each setting that is at today's default and is not swept."""
        if not isinstance(spec, LearnerSpec):
            return spec
        stored = self.earlier_defaults.get(spec.family) or self.earlier_defaults.get(spec.kind or "", {})
        earlier_defaults = dict(stored)
        if earlier_defaults.pop(migrations.Q_LEARNING_OF_FORMAT_5, False):
            spec = replace(spec, is_q_learning_of_format_5=True)
        settings = spec.settings
        restored = {}
        for name, value in earlier_defaults.items():
            if name not in spec.setting and getattr(settings, name) == getattr(type(settings), name):
                restored[name] = value
        return replace(spec, settings=replace(settings, **restored))


def _find_runs(study_folder: Path, settings: dict[str, Any]) -> list[StoredRun]:
    folders = [study_folder] if settings["job"] == "train" else sorted(study_folder.glob("agents/*/*/"))
    runs = []
    for folder in folders:
        record = _read_record(folder, study_folder, settings)
        if record:
            runs.append(StoredRun(folder, record))
    return runs


def _read_record(folder: Path, study_folder: Path, settings: dict[str, Any]) -> RunRecord | None:
    """Return the record of the run in a folder, or None if it holds no work. Refuse the files of another run."""
    documents = []
    for name in (SCORE, storage.HEADER):
        with suppress(InputError, FileNotFoundError):
            documents.append(read_document(folder / name))
    if not documents and not storage.holds_agent(folder):
        return None
    task_slug = folder.parent.name if folder != study_folder else next(iter(settings["corrals"]))
    record = None
    if (folder / RUN).exists():
        record = migrations.upgraded_record(read_document(folder / RUN))
    elif documents:
        record = migrations.described_run(settings, study_folder, task_slug, documents[0], _SETTINGS_CLASSES)
    if record is None or any(document.get("seed") != record["identity"]["seed"] for document in documents):
        raise InputError(f"{folder} holds the files of another run; move them away to repeat the run")
    return cast(RunRecord, record)


def _in_planned_order(runs: list[StoredRun], settings: StudySettings) -> list[StoredRun]:
    games = list(settings["corrals"].values())
    names = list(settings["agents"])

    def position(run: StoredRun) -> tuple[int, int, int]:
        matching_games = (index for index, game in enumerate(games) if game.items() <= run.identity["game"].items())
        game_index = next(matching_games, 0)
        agent_index = names.index(run.name) if run.name in names else len(names)
        return game_index, agent_index, run.identity["seed"] or 0

    return sorted(runs, key=position)


def write_settings(
    folder: Path,
    plan: Plan,
    job: str,
    command: str,
    earlier_defaults: dict[str, dict[str, Any]],
    accepted_edits: Edits,
    planned: Iterable[RunKey],
) -> None:
    """Write a study's `settings.json`. `planned` has every run that the study needs in order to be finished."""
    seeds_by_row = defaultdict(list)
    for key in planned:
        seeds_by_row[key.game, key.agent].append(key.seed)
    planned_runs = [
        PlannedRuns(game=json.loads(game), agent=agent, seeds=seeds) for (game, agent), seeds in seeds_by_row.items()
    ]
    settings: StudySettings = {
        "format": FORMAT,
        "command": command,
        "job": job,
        **plan.as_dict(),
        "earlier_defaults": earlier_defaults,
        "accepted_edits": accepted_edits,
        "planned_runs": planned_runs,
    }
    write_atomically(folder / SETTINGS, to_json(settings) + "\n")


def write_record(folder: Path, run: Run) -> None:
    """Write a run's `run.json`."""
    document = {"format": FORMAT, **run.as_record()}
    write_atomically(folder / RUN, json.dumps(document, indent=1) + "\n")


def write_score(folder: Path, run: Run, measurements: Measurements) -> None:
    """Write a run's `score.json`."""
    document = {"format": FORMAT, "corral": run.task.label, "agent": run.spec.name, "seed": run.seed, **measurements}
    write_atomically(folder / SCORE, to_json(document, indent=None) + "\n")


def read_score(folder: Path, identity: RunIdentity) -> Score | None:
    """Return a run's score, or None if that is missing, damaged, or of a format that must be scored again."""
    with suppress(InputError, FileNotFoundError):
        document = read_document(folder / SCORE)
        if document.keys() >= REQUIRED_IN_SCORE:
            upgraded = migrations.upgraded_score(document, dict(identity))
            if upgraded:
                return decoded_score(upgraded)
    return None


def decoded_score(document: Mapping[str, Any]) -> Score:
    """Return a stored score with numbers for all of its metrics. JSON has null for infinity, and a word for NaN."""
    score = dict(document)
    for name in REPORT_FIELDS:
        if score[name] is None:
            score[name] = math.inf
        elif score[name] == UNKNOWN:
            score[name] = math.nan
    return cast(Score, score)


def read_document(path: Path) -> dict[str, Any]:
    """Read one of a study's JSON files, refusing one that is damaged or from a later release."""
    try:
        document = json.loads(path.read_bytes())
        is_newer = document["format"] > FORMAT
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{path} is damaged") from None
    if is_newer:
        raise InputError(f"{path} has a newer format than this Rodeo reads; upgrade Rodeo")
    return document
