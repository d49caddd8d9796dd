"""The matching of a study's stored runs with the runs of a new plan, by their identities."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

from rodeo_agents.common import migrations
from rodeo_agents.studies.planning.agent_specs import UserAgentSpec
from rodeo_agents.studies.planning.plan import Run
from rodeo_agents.studies.records import AgentIdentity, RunIdentity
from rodeo_agents.studies.storing.store import StoredRun, Study
from rodeo_env.utils import InputError


def match_runs(study: Study, runs: list[Run]) -> dict[int, StoredRun]:
    """Return the stored run of each of `runs` that has been begun, perhaps before an edit, keyed by its index.

    Raises:
        InputError: A stored run is none of `runs`.
    """
    index_by_name = {}
    indices_by_identity = defaultdict(list)
    for index, run in enumerate(runs):
        index_by_name[run.spec.name, key_of(run.identity["game"]), run.seed] = index
        indices_by_identity[key_of(run.identity)].append(index)

    matches: dict[int, StoredRun] = {}
    for stored in study.runs:
        identity = _completed_identity(stored, runs)
        candidates = indices_by_identity[key_of(identity)]
        same_name = index_by_name.get((stored.name, key_of(identity["game"]), identity["seed"]))
        if same_name is not None and _is_same_but_for_edits(identity, runs[same_name]):
            candidates = [same_name, *candidates]
        unmatched = [index for index in candidates if index not in matches]
        if not unmatched:
            reason = _explain_mismatch(study.folder, stored, identity, runs)
            raise InputError(f"cannot resume {study.folder}: {reason}")
        matches[unmatched[0]] = replace(stored, record=stored.record | {"identity": identity})
    return matches


def key_of(identity: Mapping[str, Any]) -> str:
    """Return an identity as a string, which can be the key of a dict."""
    return json.dumps(identity, sort_keys=True)


def apart_from_code(agent: AgentIdentity, states_observation: bool) -> AgentIdentity:
    """Return an agent's identity without what an edit of a user's file or a new release can change."""
    editable = {"code", "arguments", "revision"}
    if states_observation:
        editable.add("observation")
    return {name: value for name, value in agent.items() if name not in editable}


def differences(old: Any, new: Any, name: str = "") -> Iterator[str]:
    """Yield a phrase, such as "epsilon was 0.2, now 0.5", for each value in which two nested dicts differ."""
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old | new:
            yield from differences(old.get(key, "left out"), new.get(key, "left out"), key)
    elif old != new:
        special_phrases = {"corral": "its corral has other rows"} | migrations.WORDS_FOR_DIFFERENCES
        yield special_phrases.get(name, f"{name} was {old}, now {new}")


def _completed_identity(stored: StoredRun, runs: list[Run]) -> RunIdentity:
    """Return a stored run's identity. What an early release did not record is taken from the agent's planned run."""
    planned = next((run for run in runs if run.spec.name == stored.name), None)
    if planned is None:
        return stored.identity
    users_object = planned.spec.agent.thing if isinstance(planned.spec, UserAgentSpec) else None
    identity = migrations.completed_identity(dict(stored.record), dict(planned.identity), users_object)
    return cast(RunIdentity, identity)


def _is_same_but_for_edits(identity: RunIdentity, run: Run) -> bool:
    states_observation = isinstance(run.spec, UserAgentSpec) and run.spec.states_observation
    stored_agent = apart_from_code(identity["agent"], states_observation)
    planned_agent = apart_from_code(run.identity["agent"], states_observation)
    return stored_agent == planned_agent


def _explain_mismatch(study_folder: Path, stored: StoredRun, identity: RunIdentity, runs: list[Run]) -> str:
    """Say why a stored run is none of the planned runs, and what to do about it."""
    name = stored.name
    corral = stored.record["corral_name"]
    seed = identity["seed"]
    advice = "a study can only grow, so keep it in the command"
    if any(run.identity == identity for run in runs):
        return f"{stored.folder} holds the files of another run (seed {seed}); move them away to repeat the run"

    for run in runs:
        spec = run.spec
        if spec.family == stored.record["agent"]["family"] and isinstance(spec, UserAgentSpec) and spec.load_error:
            return f"{spec.family} cannot be loaded ({spec.load_error}); fix that first"

    of_agent = [run for run in runs if run.spec.name == name]
    if not of_agent:
        return (
            f"it holds runs of {name}; {advice}. To give only some rows more seeds, copy them with "
            f"`rodeo report {study_folder} --only NAME --out PART`, resume PART, and merge the two with `rodeo report`"
        )

    on_corral = [run for run in of_agent if run.task.test or run.task.game.corral.name == corral]
    if not on_corral:
        labels = ", ".join(dict.fromkeys(run.task.label for run in runs))
        return f"it holds runs on {corral}, which is not among {labels}; {advice}"

    fewest_changes = min((_changed_settings(identity, run.identity) for run in on_corral), key=len)
    if not fewest_changes:
        return f"it holds seed {seed}, which is not among the seeds; {advice}"
    return f"{name} ran with other settings: {'; '.join(fewest_changes)}. Undo that, or use another folder"


def _changed_settings(old: RunIdentity, new: RunIdentity) -> list[str]:
    """List how two runs differ, apart from their seeds and their code."""
    old_agent = apart_from_code(old["agent"], states_observation=False)
    new_agent = apart_from_code(new["agent"], states_observation=False)
    return [*differences(old["game"], new["game"]), *differences(old_agent, new_agent)]
