"""A request for a study, which the commands and `compare` both make."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

from rodeo_agents.studies.publishing import require_baselines
from rodeo_agents.studies.storing import store
from rodeo_agents.studies.storing.store import FIGURE_FORMATS
from rodeo_env.core import Game
from rodeo_env.envs import LevelSet
from rodeo_env.utils import InputError, claimed_folder, one_of, require_empty_folder, whole_number


@dataclass(frozen=True, kw_only=True)
class Request:
    """The options of a study: all that `compare` takes but the agents. Bad ones are refused at once, before slow work.

    The job `"train"` keeps its one run in the study's folder itself, and `"compare"` each run in a folder of its own.
    """

    job: str
    command: str  # as the report quotes it
    games: Sequence[Game] | LevelSet
    seeds: Sequence[int]
    out: Path | None = None
    steps: int | None = None
    test_levels: int | None = None
    baselines: bool = False
    resume: bool = False
    retrain: bool = False
    accept_edits: bool = False
    jobs: int | None = 1
    scheduler: str | None = None
    figure_format: str = "png"

    def __post_init__(self) -> None:
        seeds = list(dict.fromkeys(whole_number("seed", seed, 0, 2**32 - 1) for seed in self.seeds))
        object.__setattr__(self, "seeds", seeds)
        if not self.games or not seeds:
            raise InputError("there must be at least one corral and one seed")
        if self.test_levels is not None:
            if not isinstance(self.games, LevelSet):
                raise InputError("--test-levels needs --levels, or --suite unseen")
            whole_number("test_levels", self.test_levels, 1, 100_000)
        if self.jobs not in (None, -1):
            whole_number("jobs", self.jobs, 1)
        if self.scheduler is not None and not self.scheduler.strip():
            raise InputError("--scheduler needs an address, such as tcp://127.0.0.1:8786")
        if self.resume and self.out is None:
            raise InputError("--resume needs the folder of the study to continue, as --out DIR")
        if self.accept_edits and not self.resume:
            raise InputError("--accept-edits applies only when you continue a study, so it needs --resume")
        if self.retrain and not self.resume:
            raise InputError("--retrain applies only when you continue a study, so it needs --resume")
        if self.retrain and self.accept_edits:
            raise InputError("--retrain replaces the runs of an edited agent, and --accept-edits keeps them; give one")
        one_of("format", self.figure_format, FIGURE_FORMATS)
        if self.baselines:
            require_baselines(self.games, self.test_levels)

    def claimed(self) -> AbstractContextManager[Path]:
        """Return a context manager that claims the study's folder for this process, and gives its path.

        Without `resume`, a folder that already holds a study is refused at once.
        """
        is_begun = self.out is not None and (self.out / store.SETTINGS).exists()
        if self.out and is_begun and not self.resume:
            require_empty_folder(self.out, ", or add --resume to continue the study")
        return claimed_folder(self.out, self.job, may_hold_work=is_begun)
