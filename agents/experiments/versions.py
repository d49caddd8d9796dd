"""One rule for versions: all runs of one agent agree on every input that they share, unless an edit is accepted."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from rodeo_agents.experiments.entrants import Own
from rodeo_agents.experiments.plan import Run, Scored
from rodeo_agents.own import digest_of
from rodeo_env.utils import InputError

CODE = ""  # the name of the input that is the agent itself

Accepted = dict[str, dict[str, list[str]]]  # by agent and input, the digests that may stand side by side


class Reading(NamedTuple):
    """The digest of each input of a run of a user's agent, or of each as it is now. A sweep's arms are one agent."""

    agent: str
    digests: dict[str, str]
    run: Run | None = None


def readings_of(scored: Iterable[Scored]) -> list[Reading]:
    readings = []
    for run, score in scored:
        if run.entrant.kind is None:
            digests = {CODE: str(run.identity["agent"]["code"])} | score.get("inputs", {})
            if not score["curve"] and not score.get("sampled") and "gap" in score:
                # What it read unseen shows here, if two studies hold the same run.
                digests[f"something on which the gap of {run.arena.label} {run.name} depends"] = f"{score['gap']:.6f}"
            readings.append(Reading(run.entrant.family, digests, run))
    return readings


def readings_now(agents: Iterable[object], earlier: Sequence[Reading]) -> list[Reading]:
    """What new runs would read of the files that the earlier ones did."""
    readings = []
    for each in (each for each in agents if isinstance(each, Own)):
        names = {name for reading in earlier if reading.agent == each.family for name in reading.digests}
        digests = {name: digest_of(each.agent.folder / name) for name in names - {CODE}}
        readings.append(Reading(each.family, digests | {CODE: each.code}))
    return readings


def edits_among(readings: Iterable[Reading]) -> Accepted:
    """The inputs on which an agent's runs disagree."""
    seen: dict[tuple[str, str], set[str]] = defaultdict(set)
    for agent, digests, _ in readings:
        for name, digest in digests.items():
            seen[agent, name].add(digest)
    edits: Accepted = {}
    for (agent, name), found in sorted(seen.items()):
        if len(found) > 1:
            edits.setdefault(agent, {})[name] = sorted(found)
    return edits


def require_one_version(readings: Iterable[Reading], accepted: Accepted, accepts_edits: bool) -> Accepted:
    """The edits that are accepted from now on."""
    edits = edits_among(readings)
    for agent, inputs in edits.items():
        known = accepted.get(agent, {})
        new = [name for name, digests in inputs.items() if not set(digests) <= set(known.get(name, ()))]
        if new and not accepts_edits:
            raise InputError(
                f"{_listed(agent, new)} {'has' if len(new) == 1 else 'have'} been edited, so {agent} would have runs "
                "of several versions; undo that, or pass --accept-edits to keep them all"
            )
    return joined([accepted, edits])


def joined(several: Iterable[Accepted]) -> Accepted:
    whole: Accepted = {}
    for accepted in several:
        for agent, inputs in accepted.items():
            for name, digests in inputs.items():
                whole.setdefault(agent, {})[name] = sorted({*digests, *whole.get(agent, {}).get(name, ())})
    return whole


def numbered(scored: Sequence[Scored]) -> tuple[list[Scored], list[str]]:
    """Where an agent has several versions, each score gets the number of its own, and a note says which is which."""
    readings, numbers, notes = readings_of(scored), dict[int, int](), []
    for agent, inputs in edits_among(readings).items():
        versions: list[list[Reading]] = []
        for reading in (each for each in readings if each.agent == agent):
            if same := next((version for version in versions if not edits_among([*version, reading])), None):
                same.append(reading)
            else:
                versions.append([reading])
        words = f"{agent} has {len(versions)} versions, which differ in {_listed(agent, list(inputs))}."
        for number, version in enumerate(versions, 1):
            runs = [each.run for each in version if each.run]
            numbers |= {id(run): number for run in runs}
            words += f" Version {number} made these runs: {_described(runs)}."
        notes.append(words)
    return [
        (run, score | {"version": numbers[id(run)]} if id(run) in numbers else score) for run, score in scored
    ], notes


def _listed(agent: str, names: list[str]) -> str:
    return " and ".join(name or f"the code or the arguments of {agent}" for name in names)


def _described(runs: list[Run]) -> str:
    seeds = defaultdict(list)
    for run in runs:
        seeds[f"{run.entrant.name} on {run.arena.label}"].append(run.seed)
    return "; ".join(
        where if own == [None] else f"{where}, seed {', '.join(map(str, own))}" for where, own in seeds.items()
    )
