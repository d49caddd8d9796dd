"""Read what earlier releases stored. No other file knows of an earlier format.

| format | release | what it lacks |
|---|---|---|
| 1 | 0.1.0 | `temper`, two of PPO's settings, the limits of a study, and returns in its scores and curves |
| 2 | 0.2.0 | `model_share`, and the `run.json` that says what each run is. Its unseen levels were other ones |
| 3 | 0.3.0 | `initial_rounds`, defaults that follow the budget, and accepted edits. Its PPO on levels planned |
| 4 | 0.4.0 | The list of a study's planned runs, and the inputs that a run wrote back |
"""

import hashlib
import inspect
from contextlib import suppress
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

import numpy as np

from rodeo_agents.settings import Settings
from rodeo_env.core import Game
from rodeo_env.envs import LevelSet
from rodeo_env.evaluation import SMALLEST_TOTAL, safe_limit
from rodeo_env.utils import refuse_keywords

Document = dict[str, Any]

_ADDED_SETTINGS = {"episode_share": 0.25, "crush_cost": 0.0, "model_share": 0.0, "initial_rounds": 0.0}  # as before
_DEFAULTS_OF_FORMAT_1 = ("steps", "patience", "entropy", "episode_share", "crush_cost")
_LEVELS_DEFAULTS = ("steps", "width", "layers", "epochs", "gae_lambda", "entropy", "model_share")
_LEVELS_STEPS_OF_FORMAT_2 = 6_000_000


WORDS_FOR_DIFFERENCES = {"known_only_in": "an earlier release did not record its arguments, so resume each study first"}


def saved_settings(kind: Any, saved: Document) -> Settings:
    names = [field.name for field in fields(kind)]
    refuse_keywords(saved, names)
    return kind(**{name: value for name, value in _ADDED_SETTINGS.items() if name in names} | saved)


def upgrade_curve(curve: list[Document], game: Game) -> None:
    """Format 1 took the gap on capped rounds. Only without `lethal` is that the gap on returns too."""
    for point in (point for point in curve if "expected_return" not in point):
        if not game.lethal:
            point["expected_return"] = -point["capped_rounds"]
        elif "gap" in point:
            point["capped_gap"] = point.pop("gap")


def upgraded_score(score: Document, identity: Document) -> Document | None:
    """None if it must be worked out again from the saved agent."""
    if score["format"] == 1 or (score["format"] == 2 and "num_levels" in identity["game"]):
        return None
    if score["format"] == 3 and "inputs" in score:  # it took numba's cache for the user's data
        return score | {
            "inputs": {name: each for name, each in score["inputs"].items() if not name.endswith((".nbi", ".nbc"))}
        }
    if score["format"] == 2 and np.sum(score["lost_rounds"]["finite"]) < 2 * SMALLEST_TOTAL:
        return score | {"worst": [each for each in score["worst"] if each["lost"] is None]}  # the rest is rounding
    return score


def upgraded_record(record: Document) -> Document:
    """A run's `run.json`."""
    agent = record["agent"]
    if record["format"] > 3 or not agent["kind"] or not agent["settings"]:
        return record
    added = {"initial_rounds": 0.0} if agent["kind"] == "q-learning" else {}
    settings = agent["settings"] | added | {"follow_budget": False}
    if agent["kind"] == "levels-ppo":
        settings["steps"] = record["identity"]["agent"]["steps"]
    identity = record["identity"] | {"agent": record["identity"]["agent"] | added}
    return record | {"identity": identity, "agent": agent | {"settings": settings}}


def upgraded_study(study: Document, records: list[Document], classes: dict[str, Any]) -> Document:
    """Add to a study's `settings.json` what its format lacks. `records` are those of its stored runs."""
    if study["format"] < 4:
        study = study | {"earlier_defaults": _earlier_defaults(study, records, classes), "accepted_edits": {}}
    if study["format"] < 5:
        study = study | {"planned_runs": _planned_runs(study, records)}
    return study


def _planned_runs(study: Document, records: list[Document]) -> list[Document]:
    """List every agent on every game, with every seed unless it is known not to learn."""
    if study["command"].splitlines()[-1].startswith("rodeo report"):
        return []  # a merged study need not have every combination, so only the runs that it holds are known
    fixed = {name for name, settings in study["agents"].items() if not settings}
    fixed |= {record["agent"]["name"] for record in records if record["identity"]["seed"] is None}
    planned = []
    for keywords in study["corrals"].values():
        source = LevelSet.of(**keywords) if "num_levels" in keywords else Game(**keywords)
        for name in study["agents"]:
            seeds = [None] if name in fixed else study["seeds"]
            planned.append({"game": source.keywords, "agent": name, "seeds": seeds})
    return planned


def _earlier_defaults(study: Document, records: list[Document], classes: dict[str, Any]) -> Document:
    """Find, by learner, the settings whose defaults have changed since, as they were in the study."""
    learners = {
        kind: (kind, _settings_in(study, kind, classes))
        for kind in study["agents"].keys() & classes.keys()
        if study["format"] < 3
    }
    for agent in (record["agent"] for record in records if record["agent"]["kind"] in classes):
        learners.setdefault(agent["family"], (agent["kind"], classes[agent["kind"]](**agent["settings"])))
    kept = dict(study.get("earlier_defaults", {}))
    for family, (kind, was) in learners.items():
        changed = ["follow_budget"]
        if study["format"] == 1:
            changed += _DEFAULTS_OF_FORMAT_1
        elif kind == "levels-ppo":
            changed += _LEVELS_DEFAULTS
        kept[family] = kept.get(kind, {}) | {name: value for name, value in asdict(was).items() if name in changed}
    return kept


def described_run(
    study: Document, folder: Path, slug: str, found: Document, classes: dict[str, Any]
) -> Document | None:
    """A run's `run.json`, from its study's settings and from its score or its saved agent. None for a stranger."""
    name, keywords = str(found.get("agent")), study["corrals"].get(slug)
    if keywords is None or name not in study["agents"]:
        return None
    if "num_levels" in keywords:
        levels = LevelSet.of(**keywords)
        game, keywords = levels.game_at(levels.numbers[0]), levels.keywords | {"test_levels": None}
    else:
        keywords = (game := Game(**keywords)).keywords
    # Format 1 stored no limits, and its own had no floor of 4 × T*.
    limit = study["limits"][slug] if "limits" in study else safe_limit(game)
    given = study["agents"][name]
    agent: Document = {"kind": name}
    if name in classes:
        given = asdict(settings := _settings_in(study, name, classes))
        agent |= settings.for_game(game).in_effect()
    elif given:  # a user's own
        attribute = tail if (tail := name.rpartition(":")[2]) != name and tail.isidentifier() else "policy"
        agent = {"code": found.get("digest"), "name": attribute, "arguments": {}, "observation": given["observation"]}
        agent |= {"steps": given["steps"]} if found["seed"] is not None else {}
        if not study["command"].startswith("rodeo "):  # it may be an object, whose arguments were not recorded
            agent["known_only_in"] = hashlib.sha256(bytes(folder.resolve())).hexdigest()[:16]
    label = found.get("corral") or found["corral_name"]
    return {
        "identity": {"game": keywords | {"limit": limit}, "agent": agent, "seed": found["seed"]},
        "corral_name": label.partition(" (")[0],
        "agent": {"name": name, "kind": agent.get("kind"), "family": name, "setting": {}, "settings": given},
        "is_upgraded": True,
    }


def _settings_in(study: Document, kind: str, classes: dict[str, Any]) -> Settings:
    saved = study["agents"][kind]
    if kind == "levels-ppo":
        saved = saved | {"steps": saved["steps"] or _LEVELS_STEPS_OF_FORMAT_2}
    return saved_settings(classes[kind], saved | {"follow_budget": False})


def completed_identity(record: Document, planned: Document, thing: Any) -> Document:
    """Fill in what format 2 did not record, from the planned run of the same name. `thing` is its agent, if an object.

    An object was known by its source alone. That says all about a plain function or class, and nothing about the
    arguments in a closure, a `partial` or an instance, so the run of such an agent is never taken for the planned one.
    """
    stored = record["identity"]
    if not record.get("is_upgraded"):
        return stored
    game, agent = dict(stored["game"]), dict(stored["agent"])
    agent.pop("known_only_in", None)
    if "test_levels" in game:
        game["test_levels"] = planned["game"].get("test_levels")
    content = thing.tobytes() if isinstance(thing, np.ndarray) else None
    if isinstance(thing, type) or (inspect.isfunction(thing) and not thing.__closure__):
        with suppress(TypeError, OSError):
            content = inspect.getsource(thing).encode()
    if content and agent.get("code") == hashlib.sha256(content).hexdigest()[:16]:
        agent["code"] = planned["agent"]["code"]
    return stored | {"game": game, "agent": agent}
