"""One rule for versions: all runs of one agent agree on every input that they share, unless an edit is accepted."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from rodeo_agents.settings import FIRST_REVISION
from rodeo_agents.studies.planning.agent_specs import AgentSpec, LearnerSpec, UserAgentSpec
from rodeo_agents.studies.planning.plan import Run, Scored
from rodeo_agents.user_code import digest_of
from rodeo_agents.user_code.inputs import ABSENT

CODE = ""  # the name of the input that is the agent itself
REVISION = "/revision"  # that of the one input of our own agents, which changes only with a release

Edits = dict[str, dict[str, list[str]]]  # by agent and input, the digests that differ


@dataclass(frozen=True)
class RunInputs:
    """The inputs of a run, or the same inputs as they are now. A sweep's arms are one agent.

    Attributes:
        digests: Each input as it was read.
        written_back: For each input that the run then wrote to, its digest when the run ended.
    """

    agent: str
    digests: dict[str, str]
    written_back: dict[str, str] = field(default_factory=dict)
    run: Run | None = None


class Lineage:
    """The contents of a file that runs turned into one another, as with a counter. They are all one version."""

    def __init__(self, readings: Iterable[RunInputs]) -> None:
        self._earlier: dict[tuple[str, str], str] = {}
        for reading in readings:
            for name, written in reading.written_back.items():
                before = self.origin(name, reading.digests[name])
                after = self.origin(name, written)
                if before != after:
                    self._earlier[name, after] = before

    def origin(self, name: str, digest: str) -> str:
        """Return the digest that stands for this version of the file."""
        while (name, digest) in self._earlier:
            digest = self._earlier[name, digest]
        return digest

    def traced(self, reading: RunInputs) -> RunInputs:
        digests = {name: self.origin(name, digest) for name, digest in reading.digests.items()}
        return replace(reading, digests=digests)


def reading_of(run: Run, identity: dict[str, Any], inputs: dict[str, Any]) -> RunInputs:
    """Make a reading from the identity with which a run was made and the `inputs` of its score."""
    agent = identity["agent"]
    if run.spec.kind:
        return RunInputs(run.spec.family, {REVISION: str(agent.get("revision", FIRST_REVISION))}, run=run)
    digests = {CODE: str(agent["code"])}
    written_back = {}
    for name, recorded in inputs.items():
        if isinstance(recorded, str):
            digests[name] = recorded
        else:
            digests[name], written_back[name] = recorded
    return RunInputs(run.spec.family, digests, written_back, run)


def readings_of(scored: Iterable[Scored]) -> list[RunInputs]:
    readings = []
    for run, score in scored:
        if not run.spec.is_published:
            reading = reading_of(run, run.identity, score.get("inputs", {}))
            if run.spec.kind is None and not score["curve"] and not score.get("sampled") and "gap" in score:
                # What it read unseen shows here, if two studies hold the same run.
                unseen = f"something on which the gap of {run.task.label} {run.name} depends"
                reading.digests[unseen] = f"{score['gap']:.6f}"
            readings.append(reading)
    return readings


def readings_now(agents: Iterable[AgentSpec], earlier: Sequence[RunInputs]) -> list[RunInputs]:
    """Find what new runs would read of the files that the earlier ones did. Each agent has one reading."""
    readings = []
    for family, each in {each.family: each for each in agents}.items():
        if isinstance(each, UserAgentSpec):
            names = {name for reading in earlier if reading.agent == family for name in reading.digests}
            digests = {name: digest_of(each.agent.folder / name) for name in names - {CODE}}
            readings.append(RunInputs(family, digests | {CODE: each.code}))
        else:
            revision = each.settings.REVISION if isinstance(each, LearnerSpec) else FIRST_REVISION
            readings.append(RunInputs(family, {REVISION: str(revision)}))
    return readings


def outdated(agents: Iterable[AgentSpec], earlier: dict[int, RunInputs]) -> list[int]:
    """Return the numbers of the runs whose code or data differ from today's."""
    readings = list(earlier.values())
    lineage = Lineage(readings)
    today = {reading.agent: lineage.traced(reading) for reading in readings_now(agents, readings)}
    return [number for number, each in earlier.items() if _disagreements([lineage.traced(each), today[each.agent]])]


def edits_among(readings: Sequence[RunInputs]) -> Edits:
    """Find the inputs on which an agent's runs disagree."""
    return _disagreements(map(Lineage(readings).traced, readings))


def unaccepted_edit(readings: Sequence[RunInputs], accepted: Edits) -> str | None:
    """Say what has been edited, apart from the edits that were accepted before."""
    lineage = Lineage(readings)
    for agent, inputs in edits_among(readings).items():
        edited = []
        for name, digests in inputs.items():
            known = {lineage.origin(name, digest) for digest in accepted.get(agent, {}).get(name, ())}
            if not known.issuperset(digests):
                edited.append(name)
        if REVISION in edited:
            revisions = " and ".join(inputs[REVISION])
            return f"a release of Rodeo has changed {agent}, so it would have runs of revisions {revisions}"
        if edited:
            return _has_been_edited(agent, edited)
    return None


def joined(several: Iterable[Edits]) -> Edits:
    whole: Edits = {}
    for accepted in several:
        for agent, inputs in accepted.items():
            for name, digests in inputs.items():
                whole.setdefault(agent, {})[name] = sorted({*digests, *whole.get(agent, {}).get(name, ())})
    return whole


def advice_after_an_edit(folder: Path) -> str:
    """Say what to do about an edit made while a study ran. It holds whether or not the edit is undone."""
    return (
        f"go on from {folder} with --resume --retrain to train again the runs that differ from the files as they "
        "then are, or with --resume --accept-edits to keep them all"
    )


class EditWatcher:
    """A watcher of the runs that finish, which warns once of each file that is edited while the study runs."""

    def __init__(
        self, earlier: Sequence[RunInputs], folder: Path, runs_are_local: bool, warn: Callable[[str], None]
    ) -> None:
        self._folder = folder
        self._runs_are_local = runs_are_local  # a cluster's workers have files of their own
        self._warn = warn
        self._warned: set[tuple[str, str]] = set()
        self._first = {(each.agent, name): digest for each in earlier for name, digest in each.digests.items()}

    def check(self, run: Run, score: dict[str, Any]) -> None:
        """Compare what a run read with what those before it read, and with the files as they are now."""
        if not isinstance(run.spec, UserAgentSpec):
            return
        reading = reading_of(run, run.identity, score.get("inputs", {}))
        edited = []
        # Other runs may be writing to the files that this one wrote back, so those are compared when all have ended.
        for name in sorted(reading.digests.keys() - reading.written_back.keys() - {CODE}):
            key = (reading.agent, name)
            digests = {reading.digests[name], self._first.setdefault(key, reading.digests[name])}
            if self._runs_are_local:
                digests.add(digest_of(run.spec.agent.folder / name))
            if len(digests) > 1 and key not in self._warned:
                self._warned.add(key)
                edited.append(name)
        if edited:
            self._warn(
                f"While the study runs, {_has_been_edited(reading.agent, edited)}. "
                f"Stop it or let it end, and then {advice_after_an_edit(self._folder)}."
            )


def notes_on_inputs(scored: Iterable[Scored]) -> list[str]:
    """Name the files in which an edit could have gone unseen. Honest learners have such files too."""
    by_agent = defaultdict(list)
    for run, score in scored:
        if "inputs" in score:
            by_agent[run.spec.family].append(reading_of(run, run.identity, score["inputs"]))
    return [note for agent, readings in by_agent.items() for note in _notes_on(agent, readings)]


def _notes_on(agent: str, readings: list[RunInputs]) -> list[str]:
    read = defaultdict(list)
    for reading in readings:
        for name, digest in reading.digests.items():
            read[name].append(digest)
    notes = []
    by_some = [name for name, digests in read.items() if len(digests) < len(readings) and set(digests) != {ABSENT}]
    if by_some:
        notes.append(
            f"Only some runs of {agent} were seen to read {', '.join(sorted(by_some))}. "
            "If such a file was added or edited between runs, they are of different versions."
        )
    changing = {name for reading in readings for name in reading.written_back if len(set(read[name])) > 1}
    if changing:
        notes.append(
            f"The runs of {agent} write to {', '.join(sorted(changing))}, and did not all read the same content there. "
            "If you edited such a file while they ran, they are of different versions."
        )
    return notes


def numbered(scored: Sequence[Scored]) -> tuple[list[Scored], list[str]]:
    """Where an agent has several versions, give each score the number of its own, and note which is which."""
    readings = readings_of(scored)
    readings = list(map(Lineage(readings).traced, readings))
    numbers: dict[int, int] = {}
    notes = []
    for agent, inputs in _disagreements(readings).items():
        versions: list[list[RunInputs]] = []
        for reading in (each for each in readings if each.agent == agent):
            if same := next((version for version in versions if not _disagreements([*version, reading])), None):
                same.append(reading)
            else:
                versions.append([reading])
        words = f"{agent} has {len(versions)} versions, which differ in {_listed(agent, list(inputs))}."
        for number, version in enumerate(versions, 1):
            runs = [each.run for each in version if each.run]
            numbers |= {id(run): number for run in runs}
            revision = version[0].digests.get(REVISION)
            label = f"Version {number} (revision {revision})" if revision else f"Version {number}"
            words += f" {label} made these runs: {_described(runs)}."
        notes.append(words)
    return [
        (run, score | {"version": numbers[id(run)]} if id(run) in numbers else score) for run, score in scored
    ], notes


def _disagreements(readings: Iterable[RunInputs]) -> Edits:
    seen: dict[tuple[str, str], set[str]] = defaultdict(set)
    for reading in readings:
        for name, digest in reading.digests.items():
            seen[reading.agent, name].add(digest)
    edits: Edits = {}
    for (agent, name), found in sorted(seen.items()):
        if len(found) > 1:
            edits.setdefault(agent, {})[name] = sorted(found)
    return edits


def _has_been_edited(agent: str, names: list[str]) -> str:
    verb = "has" if len(names) == 1 else "have"
    return f"{_listed(agent, names)} {verb} been edited, so {agent} would have runs of several versions"


def _listed(agent: str, names: list[str]) -> str:
    words = {CODE: f"the code or the arguments of {agent}", REVISION: "Rodeo's own code"}
    return " and ".join(words.get(name, name) for name in names)


def _described(runs: list[Run]) -> str:
    seeds = defaultdict(list)
    for run in runs:
        seeds[f"{run.spec.name} on {run.task.label}"].append(run.seed)
    return "; ".join(
        where if own == [None] else f"{where}, seed {', '.join(map(str, own))}" for where, own in seeds.items()
    )
