"""Read what earlier releases stored. No other file knows of an earlier format.

| format | release | what it lacks |
|---|---|---|
| 1 | 0.1.0 | `temper`, two of PPO's settings, the limits of a study, and returns in its scores and curves |
| 2 | 0.2.0 | `model_share`, and the `run.json` that says what each run is. Its unseen levels were other ones |
| 3 | 0.3.0 | `initial_rounds`, defaults that follow the budget, and accepted edits. Its PPO on levels planned |
| 4 | 0.4.0 | The list of a study's planned runs, and the inputs that a run wrote back |
| 5 | 0.5.0 | The observation on which a user's run was scored. Its Q-learning had other defaults |

A run's *identity* is the game, the agent and the seed by which it is told from other runs. An agent's *family* is its
name before any sweep. A *fingerprint* is the hash of a Python object, from `studies.planning.fingerprint`.
"""

import hashlib
import inspect
import math
import re
from contextlib import suppress
from dataclasses import asdict, fields, replace
from pathlib import Path
from typing import Any

import numpy as np

from rodeo_agents.settings import PLENTY_PER_ENTRY, Settings
from rodeo_env.core import Game
from rodeo_env.envs import LevelSet
from rodeo_env.evaluation import SMALLEST_TOTAL, safe_limit
from rodeo_env.utils import refuse_keywords

Document = dict[str, Any]

# The settings that later releases added, each with the value under which a learner behaves as it did before.
_ADDED_SETTINGS = {"episode_share": 0.25, "crush_cost": 0.0, "model_share": 0.0, "initial_rounds": 0.0}
# The settings whose defaults have changed since format 1, and, for PPO on levels, since formats 2 and 3.
_DEFAULTS_OF_FORMAT_1 = ("steps", "patience", "entropy", "episode_share", "crush_cost")
_LEVELS_DEFAULTS = ("steps", "width", "layers", "epochs", "gae_lambda", "entropy", "model_share")
_LEVELS_STEPS_OF_FORMAT_2 = 6_000_000
_NUMBA_CACHE_SUFFIXES = (".nbi", ".nbc")
# In a run's record of its agent, and among a study's earlier defaults, this key marks a learner that follows the
# function of the same name.
Q_LEARNING_OF_FORMAT_5 = "q_learning_of_format_5"

# How to explain to the user that two runs differ in a key that only upgraded runs have.
WORDS_FOR_DIFFERENCES = {"known_only_in": "an earlier release did not record its arguments, so resume each study first"}

# A fingerprint names the modules of our classes and functions. Those that have moved keep the names that they had in
# format 4, or a stored study would look edited.
_MODULES_OF_FORMAT_4 = {
    "rodeo_agents.common.base": "rodeo_agents.base",
    "rodeo_agents.common.learner": "rodeo_agents.learner",
    "rodeo_agents.common.registry": "rodeo_agents.registry",
    "rodeo_agents.common.storage": "rodeo_agents.storage",
    "rodeo_agents.dqn": "rodeo_agents.sb3.dqn",
    "rodeo_agents.levels_ppo": "rodeo_agents.sb3.levels_ppo",
    "rodeo_agents.ppo": "rodeo_agents.sb3.ppo",
    "rodeo_agents.random_agent": "rodeo_agents.baselines",
    "rodeo_agents.studies.publishing": "rodeo_agents.experiments.publishing",
    "rodeo_agents.studies.study": "rodeo_agents.experiments.experiment",
    "rodeo_agents.value_iteration": "rodeo_agents.baselines",
    "rodeo_env.adapters.public.critics": "rodeo_env.adapters.critics",
    "rodeo_env.adapters.public.offline": "rodeo_env.adapters.offline",
    "rodeo_env.adapters.public.regret": "rodeo_env.adapters.regret",
    "rodeo_env.adapters.public.scoring": "rodeo_env.adapters.scoring",
}
# A learner's checksum covers the version that saves it, and an upgrade must not look like an edit either.
VERSION_IN_FINGERPRINTS = "0.4.0"
# Nor must an edit of our compiled functions, whose names end in a digest of their source.
_KERNEL_SUFFIX_OF_FORMAT_4 = "_3cb0532e"


def names_in_fingerprints(module: str | None, name: str) -> tuple[str | None, str]:
    """Return the module and the name by which a class or a function is known in fingerprints.

    Ours are known as they were in format 4. Any other keeps its own.
    """
    if module is None or not module.startswith(("rodeo_env.", "rodeo_agents.")):
        return module, name
    return _MODULES_OF_FORMAT_4.get(module, module), re.sub(r"_[0-9a-f]{8}$", _KERNEL_SUFFIX_OF_FORMAT_4, name)


def saved_settings(settings_class: Any, saved: Document) -> Settings:
    """Build a learner's settings from saved values, filling in those that were added since it was saved."""
    names = [field.name for field in fields(settings_class)]
    refuse_keywords(saved, names)
    added = {name: value for name, value in _ADDED_SETTINGS.items() if name in names}
    return settings_class(**(added | saved))


def q_learning_of_format_5(settings: Settings, game: Game) -> Settings:
    """Return Q-learning's settings with the defaults that formats 1 to 5 had for all but a small budget."""
    is_small_budget = (settings.steps or math.inf) < PLENTY_PER_ENTRY * game.n_states * game.n_actions
    if settings.follow_budget and is_small_budget:
        return settings  # those defaults have not changed
    defaults = {"initial_rounds": 0.0, "random_starts": 0.8}
    missing: Document = {name: value for name, value in defaults.items() if getattr(settings, name) is None}
    return replace(settings, **missing)


def upgrade_curve(curve: list[Document], game: Game) -> None:
    """Bring the points of a learning curve up to date, in place.

    Format 1 took the gap on capped rounds. That equals the gap on returns only without `lethal`, so in a lethal game it
    is renamed `capped_gap`.
    """
    for point in curve:
        if "expected_return" in point:
            continue
        if not game.lethal:
            point["expected_return"] = -point["capped_rounds"]
        elif "gap" in point:
            point["capped_gap"] = point.pop("gap")


def upgraded_score(score: Document, identity: Document) -> Document | None:
    """Return a run's stored score in today's format, or None if it must be worked out again from the saved agent."""
    version = score["format"]
    if version == 1 or (version == 2 and "num_levels" in identity["game"]):
        return None
    if version == 3 and "inputs" in score:
        # This format took numba's cache for the user's data.
        inputs = {name: value for name, value in score["inputs"].items() if not name.endswith(_NUMBA_CACHE_SUFFIXES)}
        return score | {"inputs": inputs}
    if version == 2 and np.sum(score["lost_rounds"]["finite"]) < 2 * SMALLEST_TOTAL:
        # The finite losses are only rounding errors.
        infinite_losses = [mistake for mistake in score["worst"] if mistake["lost"] is None]
        return score | {"worst": infinite_losses}
    return score


def upgraded_record(record: Document) -> Document:
    """Return the contents of a run's `run.json` in today's format."""
    agent = record["agent"]
    if record["format"] < 6 and agent["kind"] == "q-learning":
        agent = agent | {Q_LEARNING_OF_FORMAT_5: True}
        record = record | {"agent": agent}
    if record["format"] > 3 or not agent["kind"] or not agent["settings"]:
        return record
    added = {"initial_rounds": 0.0} if agent["kind"] == "q-learning" else {}
    settings = agent["settings"] | added | {"follow_budget": False}
    agent_identity = record["identity"]["agent"]
    if agent["kind"] == "levels-ppo":
        settings["steps"] = agent_identity["steps"]
    return record | {
        "identity": record["identity"] | {"agent": agent_identity | added},
        "agent": agent | {"settings": settings},
    }


def upgraded_study(study: Document, records: list[Document], classes: dict[str, Any]) -> Document:
    """Return the contents of a study's `settings.json`, with whatever its format lacks added.

    Args:
        study: The contents as they were stored.
        records: The `run.json` of each of its stored runs.
        classes: The settings class of each of our learners, by the learner's name.
    """
    if study["format"] < 4:
        study = study | {"earlier_defaults": _earlier_defaults(study, records, classes), "accepted_edits": {}}
    if study["format"] < 5:
        study = study | {"planned_runs": _planned_runs(study, records)}
    if study["format"] < 6:
        study = study | {"earlier_defaults": _with_q_learning_of_format_5(study, records)}
    return study


def _with_q_learning_of_format_5(study: Document, records: list[Document]) -> Document:
    """Return a study's earlier defaults, with those of each Q-learner that it has begun or has planned."""
    families = {record["agent"]["family"] for record in records if record["agent"]["kind"] == "q-learning"}
    families |= {name.partition(" (")[0] for name, settings in study["agents"].items() if "patience" in settings}
    defaults = dict(study["earlier_defaults"])
    for family in sorted(families):
        still_earlier = defaults.get(family) or defaults.get("q-learning", {})
        defaults[family] = still_earlier | {"epsilon": 0.2, Q_LEARNING_OF_FORMAT_5: True}
    return defaults


def _planned_runs(study: Document, records: list[Document]) -> list[Document]:
    """List every agent on every game, with every seed unless it is known not to learn. A merged study gives none."""
    if study["command"].splitlines()[-1].startswith("rodeo report"):
        return []  # a merged study need not have every combination, so only the runs that it holds are known
    non_learners = {name for name, settings in study["agents"].items() if not settings}
    non_learners |= {record["agent"]["name"] for record in records if record["identity"]["seed"] is None}
    planned = []
    for keywords in study["corrals"].values():
        source = LevelSet.of(**keywords) if "num_levels" in keywords else Game(**keywords)
        for name in study["agents"]:
            seeds = [None] if name in non_learners else study["seeds"]
            planned.append({"game": source.keywords, "agent": name, "seeds": seeds})
    return planned


def _earlier_defaults(study: Document, records: list[Document], classes: dict[str, Any]) -> Document:
    """Find, by learner, the settings whose defaults have changed since, as they were in the study."""
    learners: dict[str, tuple[str, Settings]] = {}  # the kind and the settings of each family
    if study["format"] < 3:
        for kind in study["agents"].keys() & classes.keys():
            learners[kind] = (kind, _settings_in(study, kind, classes))
    for record in records:
        agent = record["agent"]
        kind = agent["kind"]
        if kind in classes:
            settings = classes[kind](**agent["settings"])
            learners.setdefault(agent["family"], (kind, settings))

    defaults = dict(study.get("earlier_defaults", {}))
    for family, (kind, settings) in learners.items():
        changed = ["follow_budget"]
        if study["format"] == 1:
            changed += _DEFAULTS_OF_FORMAT_1
        elif kind == "levels-ppo":
            changed += _LEVELS_DEFAULTS
        earlier_values = {name: value for name, value in asdict(settings).items() if name in changed}
        defaults[family] = defaults.get(kind, {}) | earlier_values
    return defaults


def described_run(
    study: Document, folder: Path, slug: str, stored: Document, classes: dict[str, Any]
) -> Document | None:
    """Reconstruct the `run.json` of a run that was stored before there were such files.

    Args:
        study: The contents of the study's `settings.json`.
        folder: The study's folder.
        slug: The name under which the study lists the run's corral.
        stored: The run's score, or the header of its saved agent.
        classes: The settings class of each of our learners, by the learner's name.

    Returns:
        The record, or None if the run's corral or agent is not one of the study's.
    """
    name = str(stored.get("agent"))
    keywords = study["corrals"].get(slug)
    if keywords is None or name not in study["agents"]:
        return None

    if "num_levels" in keywords:
        levels = LevelSet.of(**keywords)
        game = levels.game_at(levels.numbers[0])
        game_identity = levels.keywords | {"test_levels": None}
    else:
        game = Game(**keywords)
        game_identity = game.keywords
    # Format 1 stored no limits, and the limit that it used had no floor of 4 × T*.
    limit = study["limits"][slug] if "limits" in study else safe_limit(game)

    given = study["agents"][name]
    agent_identity: Document = {"kind": name}
    if name in classes:
        settings = _settings_in(study, name, classes)
        given = asdict(settings)
        if name == "q-learning":
            settings = q_learning_of_format_5(settings, game)
        agent_identity |= settings.for_game(game).in_effect()
    elif given:
        agent_identity = _user_agent_identity(study, folder, name, stored)

    agent = {"name": name, "kind": agent_identity.get("kind"), "family": name, "setting": {}, "settings": given}
    if name == "q-learning":
        agent[Q_LEARNING_OF_FORMAT_5] = True
    label = stored.get("corral") or stored["corral_name"]
    return {
        "identity": {"game": game_identity | {"limit": limit}, "agent": agent_identity, "seed": stored["seed"]},
        "corral_name": label.partition(" (")[0],
        "agent": agent,
        "is_upgraded": True,
    }


def _user_agent_identity(study: Document, folder: Path, name: str, stored: Document) -> Document:
    """Reconstruct the identity of a user's own agent, whose `name` may be of the form `file.py:attribute`."""
    given = study["agents"][name]
    _, colon, attribute = name.rpartition(":")
    if not colon or not attribute.isidentifier():
        attribute = "policy"
    identity = {"code": stored.get("digest"), "name": attribute, "arguments": {}, "observation": given["observation"]}
    if stored["seed"] is not None:
        identity["steps"] = given["steps"]
    if not study["command"].startswith("rodeo "):
        # It may be an object, whose arguments were not recorded.
        identity["known_only_in"] = _digest(bytes(folder.resolve()))
    return identity


def _settings_in(study: Document, kind: str, classes: dict[str, Any]) -> Settings:
    """Return the settings that one of our learners had in a study of format 1 or 2."""
    saved = study["agents"][kind]
    if kind == "levels-ppo":
        saved = saved | {"steps": saved["steps"] or _LEVELS_STEPS_OF_FORMAT_2}
    return saved_settings(classes[kind], saved | {"follow_budget": False})


def completed_identity(record: Document, planned: Document, agent_object: Any) -> Document:
    """Return a stored run's identity, with what format 2 did not record filled in from a planned run.

    An object was known by its source alone. That says all about a plain function or class, and nothing about the
    arguments in a closure, a `partial` or an instance, so the run of such an agent is never taken for the planned one.

    Args:
        record: The stored run's `run.json`.
        planned: The identity of the planned run of the same name.
        agent_object: The planned run's agent, if it was given as an object.
    """
    stored = record["identity"]
    if not record.get("is_upgraded"):
        return stored
    game = dict(stored["game"])
    if "test_levels" in game:
        game["test_levels"] = planned["game"].get("test_levels")
    agent = dict(stored["agent"])
    agent.pop("known_only_in", None)
    content = _identifying_content(agent_object)
    if content and agent.get("code") == _digest(content):
        agent["code"] = planned["agent"]["code"]
    return stored | {"game": game, "agent": agent}


def _identifying_content(agent_object: Any) -> bytes | None:
    """Return the bytes by which format 2 knew a table, a class or a plain function. Anything else gives None."""
    if isinstance(agent_object, np.ndarray):
        return agent_object.tobytes()
    is_plain_function = inspect.isfunction(agent_object) and not agent_object.__closure__
    if isinstance(agent_object, type) or is_plain_function:
        with suppress(TypeError, OSError):
            return inspect.getsource(agent_object).encode()
    return None


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]
