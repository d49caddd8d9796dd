"""One rule for versions: all runs of one agent agree on every input that they share, unless an edit is accepted.

An input is the agent's code, or a file that a run reads. An edit is an input on which an agent's runs disagree.
A sweep's arms count as one agent.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from rodeo_agents.settings import FIRST_REVISION
from rodeo_agents.studies.planning.agent_specs import AgentSpec, LearnerSpec, UserAgentSpec
from rodeo_agents.studies.planning.plan import Run, Scored
from rodeo_agents.studies.records import Edits, RunIdentity, Score
from rodeo_agents.user_code import digest_of, lf_digests
from rodeo_agents.user_code.inputs import ABSENT

CODE = ""  # the name of the input that is a user's agent itself
REVISION = "/revision"  # the name of the one input of our own agents, which changes only with a release


@dataclass(frozen=True)
class RunInputs:
    """The inputs of a run, or the same inputs as they are now.

    Attributes:
        agent: The agent's name before any sweep.
        digests: The digest of each input, as it was read.
        written_back: For each input that the run then wrote to, its digest when the run ended.
        run: The run, or None for the inputs as they are now.
        lf_digests: For the digests of text with other line endings, the digest of the same text with LF.
    """

    agent: str
    digests: dict[str, str]
    written_back: dict[str, str] = field(default_factory=dict)
    run: Run | None = None
    lf_digests: dict[str, str] = field(default_factory=dict)


class Lineage:
    """The contents of a file that count as one version.

    They are the successive contents of a file that runs read and rewrote, such as a counter, and the same text with
    other line endings.
    """

    def __init__(self, all_inputs: Sequence[RunInputs]) -> None:
        self._lf_digests: dict[str, str] = {}
        for inputs in all_inputs:
            self._lf_digests |= inputs.lf_digests
        self._predecessors: dict[tuple[str, str], str] = {}  # by a file's name and digest, its digest before
        for inputs in all_inputs:
            for name, written in inputs.written_back.items():
                before = self.origin(name, inputs.digests[name])
                after = self.origin(name, written)
                if before != after:
                    self._predecessors[name, after] = before

    def origin(self, name: str, digest: str) -> str:
        """Return the file's digest from before any run rewrote it, which stands for this version of the file."""
        digest = self._lf_digests.get(digest, digest)
        while (name, digest) in self._predecessors:
            digest = self._predecessors[name, digest]
        return digest

    def traced(self, inputs: RunInputs) -> RunInputs:
        """Return a run's inputs with each digest replaced by its origin."""
        digests = {name: self.origin(name, digest) for name, digest in inputs.digests.items()}
        return replace(inputs, digests=digests)


def inputs_of_run(run: Run, identity: RunIdentity, score: Score | None) -> RunInputs:
    """Return a run's inputs, from the identity with which it was made and its score. With no score, only its code."""
    agent = identity["agent"]
    if run.spec.kind:
        revision = agent.get("revision", FIRST_REVISION)
        return RunInputs(run.spec.family, {REVISION: str(revision)}, run=run)
    digests = {CODE: str(agent["code"])}
    if not score:
        return RunInputs(run.spec.family, digests, run=run)
    written_back = {}
    for name, recorded in score.get("inputs", {}).items():
        if isinstance(recorded, str):
            digests[name] = recorded
        else:
            digests[name], written_back[name] = recorded
    return RunInputs(run.spec.family, digests, written_back, run, score.get("lf_digests", {}))


def inputs_of_scored(scored: Iterable[Scored]) -> list[RunInputs]:
    """List the inputs of finished runs, leaving out the published ones.

    The exact gap of a user's policy that does not train counts as one more input.
    """
    all_inputs = []
    for run, score in scored:
        if run.spec.is_published:
            continue
        inputs = inputs_of_run(run, run.identity, score)
        is_users_fixed_policy = run.spec.kind is None and not score["curve"]
        if is_users_fixed_policy and not score.get("sampled") and "gap" in score:
            # If two studies hold this run, an edit to an input that was not recorded shows as a different gap.
            unseen_input = f"something on which the gap of {run.task.label} {run.name} depends"
            inputs.digests[unseen_input] = f"{score['gap']:.6f}"
        all_inputs.append(inputs)
    return all_inputs


def current_inputs(agents: Iterable[AgentSpec], earlier: Sequence[RunInputs]) -> list[RunInputs]:
    """Return, once for each agent, its code and the files that its earlier runs read, as they are now.

    One of our own agents has only its revision.
    """
    by_family = {spec.family: spec for spec in agents}
    current = []
    for family, spec in by_family.items():
        if isinstance(spec, UserAgentSpec):
            names: set[str] = set()
            for inputs in earlier:
                if inputs.agent == family:
                    names.update(inputs.digests)
            digests = {name: digest_of(spec.agent.folder / name) for name in names - {CODE}}
            with_lf = lf_digests(spec.agent.files(digests))
            digests[CODE] = spec.code
            current.append(RunInputs(family, digests, lf_digests=with_lf))
        else:
            revision = spec.settings.REVISION if isinstance(spec, LearnerSpec) else FIRST_REVISION
            current.append(RunInputs(family, {REVISION: str(revision)}))
    return current


def outdated(agents: Iterable[AgentSpec], inputs_by_index: dict[int, RunInputs]) -> list[int]:
    """Return the indices of the runs whose code or data differ from today's."""
    earlier = list(inputs_by_index.values())
    todays = current_inputs(agents, earlier)
    lineage = Lineage([*earlier, *todays])
    current = {inputs.agent: lineage.traced(inputs) for inputs in todays}
    return [
        index
        for index, inputs in inputs_by_index.items()
        if _disagreements([lineage.traced(inputs), current[inputs.agent]])
    ]


def edits_among(all_inputs: Sequence[RunInputs]) -> Edits:
    """Find the inputs on which an agent's runs disagree."""
    return _disagreements(_traced(all_inputs))


def unaccepted_edit(all_inputs: Sequence[RunInputs], accepted: Edits) -> str | None:
    """Describe the edits of the first agent that has any besides those accepted, or return None if none has."""
    lineage = Lineage(all_inputs)
    for agent, digests_by_input in edits_among(all_inputs).items():
        edited = []
        for name, digests in digests_by_input.items():
            accepted_digests = accepted.get(agent, {}).get(name, [])
            accepted_origins = {lineage.origin(name, digest) for digest in accepted_digests}
            if not accepted_origins.issuperset(digests):
                edited.append(name)
        if REVISION in edited:
            revisions = " and ".join(digests_by_input[REVISION])
            return f"a release of Rodeo has changed {agent}, so it would have runs of revisions {revisions}"
        if edited:
            return _describe_edit(agent, edited)
    return None


def join_edits(several: Iterable[Edits]) -> Edits:
    """Return the union of several sets of edits."""
    union: Edits = {}
    for edits in several:
        for agent, digests_by_input in edits.items():
            for name, digests in digests_by_input.items():
                of_agent = union.setdefault(agent, {})
                of_agent[name] = sorted({*digests, *of_agent.get(name, [])})
    return union


def advice_after_an_edit(folder: Path) -> str:
    """Say what to do about an edit made while a study ran. It holds whether or not the edit is undone."""
    return (
        f"continue {folder} with --resume --retrain to retrain the runs made with other versions of the files, or "
        "with --resume --accept-edits to keep all the runs"
    )


class EditWatcher:
    """A watcher of the runs that finish, which warns once of each file that is edited while the study runs."""

    def __init__(
        self, at_start: Sequence[RunInputs], folder: Path, runs_are_local: bool, warn: Callable[[str], None]
    ) -> None:
        self._folder = folder
        self._runs_are_local = runs_are_local  # a cluster's workers have files of their own
        self._warn = warn
        self._warned: set[tuple[str, str]] = set()
        self._first_digests: dict[tuple[str, str], str] = {}  # by agent and input
        for inputs in at_start:
            for name, digest in inputs.digests.items():
                self._first_digests[inputs.agent, name] = digest

    def check(self, run: Run, score: Score) -> None:
        """Warn if a user's run read a file that differs from what earlier runs read or, off a cluster, from now."""
        if not isinstance(run.spec, UserAgentSpec):
            return
        inputs = inputs_of_run(run, run.identity, score)
        # Other runs may be writing to the files that this one wrote back, so those are compared when all have ended.
        only_read = inputs.digests.keys() - inputs.written_back.keys() - {CODE}
        edited = []
        for name in sorted(only_read):
            key = (inputs.agent, name)
            first_digest = self._first_digests.setdefault(key, inputs.digests[name])
            digests = {first_digest, inputs.digests[name]}
            if self._runs_are_local:
                digests.add(digest_of(run.spec.agent.folder / name))
            if len(digests) > 1 and key not in self._warned:
                self._warned.add(key)
                edited.append(name)
        if edited:
            self._warn(
                f"While the study runs, {_describe_edit(inputs.agent, edited)}. "
                f"Stop it or let it end, and then {advice_after_an_edit(self._folder)}."
            )


def notes_on_inputs(scored: Iterable[Scored]) -> list[str]:
    """Return notes on the files in which an edit could have gone unseen. A note does not prove an edit.

    They are the files that only some of an agent's runs read, and those that its runs read and rewrote.
    """
    inputs_by_agent = defaultdict(list)
    for run, score in scored:
        if "inputs" in score:
            inputs_by_agent[run.spec.family].append(inputs_of_run(run, run.identity, score))
    notes = []
    for agent, all_inputs in inputs_by_agent.items():
        notes += _notes_on_agent(agent, all_inputs)
    return notes


def _notes_on_agent(agent: str, all_inputs: list[RunInputs]) -> list[str]:
    """Return a note on files that only some runs read, and one on rewritten files whose contents differed."""
    digests_by_input = defaultdict(list)
    written_back: set[str] = set()
    for inputs in all_inputs:
        written_back.update(inputs.written_back)
        for name, digest in inputs.digests.items():
            digests_by_input[name].append(digest)

    notes = []
    read_by_some = [
        name
        for name, digests in digests_by_input.items()
        if len(digests) < len(all_inputs) and set(digests) != {ABSENT}
    ]
    if read_by_some:
        notes.append(
            f"Only some runs of {agent} were seen to read {', '.join(sorted(read_by_some))}. If such a file was added "
            "or edited between runs, the runs are of different versions."
        )
    changing = [name for name in written_back if len(set(digests_by_input[name])) > 1]
    if changing:
        notes.append(
            f"The runs of {agent} write to {', '.join(sorted(changing))}, and did not all read the same content "
            "there. If you edited such a file during the study, the runs are of different versions."
        )
    return notes


def numbered(scored: Sequence[Scored]) -> tuple[list[Scored], list[str]]:
    """Number the versions of each agent that has several.

    Returns:
        The same runs, where each score of such an agent has its `version`, and notes that say which version is which.
    """
    all_inputs = _traced(inputs_of_scored(scored))
    number_by_run_id = {}
    notes = []
    for agent, digests_by_input in _disagreements(all_inputs).items():
        versions = _group_into_versions([inputs for inputs in all_inputs if inputs.agent == agent])
        note = f"{agent} has {len(versions)} versions, which differ in {_list_inputs(agent, list(digests_by_input))}."
        for number, version in enumerate(versions, 1):
            runs = [inputs.run for inputs in version if inputs.run]
            for run in runs:
                number_by_run_id[id(run)] = number
            revision = version[0].digests.get(REVISION)
            label = f"Version {number} (revision {revision})" if revision else f"Version {number}"
            note += f" {label} made these runs: {_list_runs(runs)}."
        notes.append(note)

    with_versions = []
    for run, score in scored:
        if id(run) in number_by_run_id:
            score = score | {"version": number_by_run_id[id(run)]}
        with_versions.append((run, score))
    return with_versions, notes


def _group_into_versions(all_inputs: list[RunInputs]) -> list[list[RunInputs]]:
    """Put each of an agent's runs in the first group with which it agrees, or else in a new one."""
    versions: list[list[RunInputs]] = []
    for inputs in all_inputs:
        for version in versions:
            if not _disagreements([*version, inputs]):
                version.append(inputs)
                break
        else:
            versions.append([inputs])
    return versions


def _traced(all_inputs: Sequence[RunInputs]) -> list[RunInputs]:
    """Replace each digest by its origin, so that what the runs themselves wrote counts as no edit."""
    lineage = Lineage(all_inputs)
    return [lineage.traced(inputs) for inputs in all_inputs]


def _disagreements(all_inputs: Iterable[RunInputs]) -> Edits:
    """Find each agent's inputs that have more than one digest."""
    seen: dict[tuple[str, str], set[str]] = defaultdict(set)
    for inputs in all_inputs:
        for name, digest in inputs.digests.items():
            seen[inputs.agent, name].add(digest)
    edits: Edits = {}
    for (agent, name), digests in sorted(seen.items()):
        if len(digests) > 1:
            edits.setdefault(agent, {})[name] = sorted(digests)
    return edits


def _describe_edit(agent: str, names: list[str]) -> str:
    verb = "has" if len(names) == 1 else "have"
    return f"{_list_inputs(agent, names)} {verb} been edited, so {agent} would have runs of several versions"


def _list_inputs(agent: str, names: list[str]) -> str:
    phrases = {CODE: f"the code or the arguments of {agent}", REVISION: "Rodeo's own code"}
    return " and ".join(phrases.get(name, name) for name in names)


def _list_runs(runs: list[Run]) -> str:
    """Return a phrase such as "ppo on classic, seed 0, 1; random on classic"."""
    seeds_by_row = defaultdict(list)
    for run in runs:
        seeds_by_row[f"{run.spec.name} on {run.task.label}"].append(run.seed)
    phrases = []
    for row, seeds in seeds_by_row.items():
        if seeds == [None]:
            phrases.append(row)
        else:
            phrases.append(f"{row}, seed {', '.join(map(str, seeds))}")
    return "; ".join(phrases)
