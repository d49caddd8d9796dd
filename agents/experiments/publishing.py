"""Our own runs on the suites, which the package carries so that nobody has to train them again."""

import json
import lzma
from dataclasses import replace
from pathlib import Path
from typing import Any

from rodeo_agents.experiments.entrants import entrant_in
from rodeo_agents.experiments.plan import Plan, Run, Scored
from rodeo_agents.experiments.results import row_of
from rodeo_agents.experiments.store import Study, key_of, with_numbers
from rodeo_agents.experiments.suites import SUITE_NAMES
from rodeo_env.utils import InputError, one_of, to_json, write_atomically

FOLDER = Path(__file__).with_name("published_runs")


def published(suite: str = "core") -> list[dict[str, Any]]:
    """Our own results on a suite.

    Args:
        suite: `"core"` or `"unseen"`.

    Returns:
        A row for each run, like those of `compare`, with its `curve`, its `settings`, and the `versions` and the
        `machine` that it was made with. The seconds are that machine's.
    """
    return [
        row_of(with_numbers(run["score"]))
        | {"settings": run["identity"]["agent"], "published": True}
        | {name: run["score"][name] for name in ("versions", "machine")}
        for run in _read(one_of("suite", suite, SUITE_NAMES))
    ]


def baselines_for(plan: Plan) -> tuple[list[Scored], list[str]]:
    """The published runs on the plan's games, without their seconds."""
    arenas, agents, scored = {key_of(each.identity): each for each in plan.arenas}, dict[str, Any](), []
    for run in (run for suite in SUITE_NAMES for run in _read(suite)):
        if arena := arenas.get(key_of(run["identity"]["game"])):
            entrant = agents.setdefault(run["agent"]["name"], replace(entrant_in(run), is_published=True))
            untimed = {"seconds": None, "curve": [point | {"seconds": None} for point in run["score"]["curve"]]}
            seed, score = run["identity"]["seed"], with_numbers(run["score"]) | untimed
            scored.append((Run(arena, entrant, f"{entrant.family}-published", seed), score))
    if not scored:
        raise InputError(
            "there are no published baselines for these games; they are for those of --suite core, and for --suite "
            "unseen with all of its test levels"
        )
    return scored, []


def require_baselines(games: Any, test_levels: int | None) -> None:
    pass


def publish(study: Path, suite: str) -> Path:
    """Put a finished study in the package."""
    runs = [run.record | {"score": run.score} for run in Study(study).runs]
    if not all(run["score"] for run in runs):
        raise InputError(f"{study} has runs that are not finished")
    write_atomically(path := FOLDER / f"{suite}.json.xz", lzma.compress(to_json(runs, indent=None).encode()))
    return path


def _read(suite: str) -> list[dict[str, Any]]:
    return json.loads(lzma.decompress((FOLDER / f"{suite}.json.xz").read_bytes()))
