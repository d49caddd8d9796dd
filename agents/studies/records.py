"""The shapes of the JSON documents in a study's folder: `settings.json`, and each run's `run.json` and `score.json`."""

from typing import Any, NotRequired, TypedDict

# The keywords of a `Game` or a `LevelSet`, with the time `limit` and, for a set of levels, `test_levels`.
GameIdentity = dict[str, Any]
# Everything about an agent that could change a run's result: its settings, or a digest of a user's code.
AgentIdentity = dict[str, Any]
# For each agent and each of its inputs, the digests of the versions that differ.
Edits = dict[str, dict[str, list[str]]]
# For each file that a run read, its digest. A file that the run also wrote to has two: before and after.
InputDigests = dict[str, str | list[str]]


class RunIdentity(TypedDict):
    """Everything that decides a run's result. An agent that does not learn has no seed."""

    game: GameIdentity
    agent: AgentIdentity
    seed: int | None


class AgentRecord(TypedDict):
    """A run's agent, as a report names and shows it. `AgentSpec` explains the keys."""

    name: str
    kind: str | None
    family: str
    setting: dict[str, Any]
    settings: dict[str, Any]
    alias: NotRequired[str | None]
    plans: NotRequired[bool]
    palette_place: NotRequired[int | None]
    states_observation: NotRequired[bool]
    q_learning_of_format_5: NotRequired[bool]


class RunRecord(TypedDict):
    """A run's `run.json`, which says what the run is."""

    identity: RunIdentity
    corral_name: str
    agent: AgentRecord


class CurvePoint(TypedDict):
    """One point of a learning curve. Only some points have the metrics of the critic, which `diagnose` explains."""

    steps: int | None
    seconds: float | None  # of training, without the scoring; None in a published run
    capped_rounds: float
    expected_return: float
    gap: float
    sampled: NotRequired[bool]  # present if the point is an estimate from episodes
    critic_error: NotRequired[float]
    critic_bias: NotRequired[float]
    overestimation: NotRequired[float]
    q_star_error: NotRequired[float]
    explained_variance: NotRequired[float]
    best_move_share: NotRequired[float]


class LostRoundsRecord(TypedDict):
    """The rounds that a policy loses, by cell, as `LostRounds.by_cell` returns them. The lists are empty if unknown."""

    finite: list[Any]
    infinite: list[Any]
    limit: int | None


class KindGaps(TypedDict):
    """A policy's gaps on the test levels and on the training levels of one kind."""

    gap: float
    training_gap: float


class WorstLevel(TypedDict):
    """One of the test levels on which a policy loses most, with its costliest mistake there."""

    level: int
    gap: float
    mistake: dict[str, Any]


class Measurements(TypedDict):
    """Everything that a worker finds out about a run."""

    # How long it trained, if it did.
    steps: int | None
    seconds: float | None

    # The metrics of a `Report`. One that is not known is NaN.
    gap: float
    expected_return: float
    best_return: float
    capped_rounds: float
    best_capped_rounds: float
    pen_rate: float
    crush_rate: float
    expected_rounds: float
    pen_probability: float
    crush_probability: float

    curve: list[CurvePoint]
    penned_in_round: list[float]  # the probability of penning the bull in each round
    lost_rounds: LostRoundsRecord
    worst: list[dict[str, Any]]  # the costliest mistakes

    # Only for a score that is estimated from episodes.
    sampled: NotRequired[bool]
    why_sampled: NotRequired[str]
    gap_low: NotRequired[float]
    gap_high: NotRequired[float]
    episodes: NotRequired[int]

    # Only on a set of levels.
    kinds: NotRequired[dict[str, KindGaps]]
    worst_levels: NotRequired[list[WorstLevel]]
    by_level: NotRequired[dict[str, list[float]]]  # for each metric, its value on each test level

    # Only for a user's agent.
    observation: NotRequired[str]  # the kind on which it was scored
    inputs: NotRequired[InputDigests]
    lf_digests: NotRequired[dict[str, str]]  # for text inputs: from a digest with other line endings, that with LF
    curve_errors: NotRequired[list[str]]
    save_errors: NotRequired[list[str]]

    machine: NotRequired[str]
    versions: NotRequired[dict[str, str]]  # of Rodeo, Python and the libraries


class Score(Measurements):
    """A finished run's `score.json`: its measurements, under the names that a report gives it."""

    corral: str
    agent: str
    seed: int | None
    version: NotRequired[int]  # not stored: a report numbers the versions of an agent that was edited


class Failure(TypedDict):
    """A run that failed. A refusal has no traceback."""

    run: str
    error: str
    traceback: str | None


class PlanRecord(TypedDict):
    """A study's games, agents and seeds. The games and their time limits are keyed by their slugs."""

    corrals: dict[str, dict[str, Any]]
    agents: dict[str, dict[str, Any]]
    seeds: list[int]
    limits: dict[str, int]


class PlannedRuns(TypedDict):
    """The runs of one agent on one game that a study needs in order to be finished."""

    game: dict[str, Any]
    agent: str
    seeds: list[int | None]


class StudySettings(PlanRecord):
    """A study's `settings.json`."""

    format: int
    command: str  # a merged study has a line for each of the commands that made it
    job: str  # "train" or "compare"
    earlier_defaults: dict[str, dict[str, Any]]  # for each learner, the defaults of the release that began the study
    accepted_edits: Edits
    planned_runs: list[PlannedRuns]
