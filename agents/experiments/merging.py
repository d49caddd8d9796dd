"""Merge studies and draw them again. Nothing is trained."""

import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from rodeo_agents import storage
from rodeo_agents.experiments import store, worker
from rodeo_agents.experiments.arena import Arena, arenas_of, source_in
from rodeo_agents.experiments.driver import Job
from rodeo_agents.experiments.entrants import Entrant, entrant_in
from rodeo_agents.experiments.listener import Listener
from rodeo_agents.experiments.plan import Plan, Run
from rodeo_agents.experiments.publishing import baselines_for
from rodeo_agents.experiments.results import Results, write_results
from rodeo_agents.experiments.store import StoredRun, Study
from rodeo_agents.experiments.unseen import usual_count
from rodeo_env.core import Game
from rodeo_env.utils import InputError


def merge(folders: Sequence[Path], out: Path, command: str, baselines: bool, listener: Listener) -> Results:
    """`out` becomes a study of its own, with a copy of each run, so that it can grow and be merged in turn."""
    studies = [Study(folder) for folder in folders]
    stored = [run for study in studies for run in study.runs]
    if not any(map(_is_trained, stored)):
        raise InputError(f"{' and '.join(map(str, folders))}: no run has finished; go on with --resume first")
    arenas, agents = _arenas(stored, listener), dict[str, tuple[Entrant, StoredRun]]()
    for each in stored:
        agents.setdefault(each.record["agent"]["name"], (entrant_in(each.record), each))
    seeds = sorted({run.identity["seed"] for run in stored} - {None}) or [0]
    plan = Plan(list(dict.fromkeys(arenas)), [entrant for entrant, _ in agents.values()], seeds)
    chosen: dict[tuple[str, str], tuple[Run, StoredRun]] = {}
    for arena, each in sorted(zip(arenas, stored, strict=True), key=lambda pair: not _is_trained(pair[1])):
        entrant, first = agents[each.record["agent"]["name"]]
        run = plan.run(arena, entrant, each.identity["seed"])
        _require_comparable(run, each, first)
        chosen.setdefault((arena.slug, run.name), (run, each))  # a run that two studies hold counts once
    published, scored = baselines_for(plan) if baselines else [], []
    commands = "\n".join(
        dict.fromkeys([*(line for study in studies for line in study.settings["command"].splitlines()), command])
    )
    defaults = {kind: kept for study in studies for kind, kept in study.earlier_defaults.items()}
    for place, (run, each) in chosen.items():
        job = Job(run, out.joinpath("agents", *place))
        shutil.copytree(
            each.folder,
            job.folder,
            ignore=shutil.ignore_patterns(".*", "*.png", "results.*", "report.html", store.SETTINGS),
        )
        store.write_record(job.folder, run)
        job.recover()
        if not job.is_over and _is_trained(each) and run.entrant.kind:
            job.save(worker.score(run, job.checkpoint))
        scored += [(run, job.score)] if job.score else []
    store.write_settings(out, plan, "compare", commands, defaults)
    notes = [f"{len(chosen) - len(scored)} runs are not finished, and are left out."] * (len(scored) < len(chosen))
    return write_results(plan, [*scored, *published], out, commands, notes=notes)


def _is_trained(run: StoredRun) -> bool:
    if run.score or not storage.holds_agent(run.folder):
        return True
    header = storage.read(run.folder).header
    return header["steps"] >= header["schedule"][1]


def _arenas(stored: list[StoredRun], listener: Listener) -> list[Arena]:
    """That of each run."""
    sources: list[Any] = [source_in(run.identity["game"], run.record["corral_name"]) for run in stored]
    firsts: dict[Any, StoredRun] = {}
    for source, run in zip(sources, stored, strict=True):
        first = firsts.setdefault(source, run)
        _refuse(first, run, "they were not scored alike", first.identity["game"], run.identity["game"])
    if all(isinstance(source, Game) for source in firsts):
        arenas = arenas_of(list(firsts), listener)
    elif len(firsts) == 1:
        count = stored[0].identity["game"]["test_levels"] or usual_count(stored[0].identity["agent"].get("steps"))
        arenas = [Arena.of_levels(sources[0], count)]
    else:
        first, other, *_ = firsts.values()
        raise InputError(
            f"{first.folder} and {other.folder} cannot be in one report, which holds either games or one set of levels"
        )
    limited = {
        s: replace(arena, limit=firsts[s].identity["game"]["limit"]) for s, arena in zip(firsts, arenas, strict=True)
    }
    return [limited[source] for source in sources]


def _require_comparable(run: Run, stored: StoredRun, first: StoredRun) -> None:
    cause = f"they are other agents, and both are called {run.entrant.name}"
    _refuse(first, stored, cause, run.identity["agent"], stored.identity["agent"])
    ours, theirs = ((each.score or {}).get("inputs", {}) for each in (first, stored))
    if edited := [name for name in ours.keys() & theirs.keys() if ours[name] != theirs[name]]:
        raise InputError(f"{first.folder} and {stored.folder} cannot be compared, since {cause}: {edited[0]} differs")


def _refuse(first: StoredRun, other: StoredRun, cause: str, was: dict[str, Any], now: dict[str, Any]) -> None:
    if changes := list(store.differences(was, now)):
        raise InputError(f"{first.folder} and {other.folder} cannot be compared, since {cause}: {'; '.join(changes)}")
