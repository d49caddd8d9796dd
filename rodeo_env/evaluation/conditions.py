"""What was scored: the conditions that a report shows beside its numbers."""

from dataclasses import dataclass
from typing import Literal

from rodeo_env.utils import printable

Actions = Literal["greedy", "sampled", "as returned"]


@dataclass(frozen=True)
class Conditions:
    """The conditions under which a policy was scored. `str` gives them in one line.

    Attributes:
        actions: `"greedy"` if the policy was asked for its greedy actions, `"sampled"` if it was asked to sample or
            gave probabilities, and otherwise `"as returned"`.
        reset: Whether the agent was reset as each episode began.
        observation: The kind of observation that the bare env gave.
        wrappers: The class names of the wrappers that may change observations or actions, outermost first.
        normalisers: The class names of the frozen normalisers, of the env's or of the model's own.
        limit: The time limit, or None.
    """

    actions: Actions
    reset: bool
    observation: str
    wrappers: tuple[str, ...]
    normalisers: tuple[str, ...]
    limit: int | None

    def __str__(self) -> str:
        parts = [
            "actions as returned" if self.actions == "as returned" else f"{self.actions} actions",
            "reset called" if self.reset else "reset not called",
            f"{self.observation} observations",
        ]
        if self.wrappers:
            parts.append(f"through {' and '.join(self.wrappers)}")
        if self.normalisers:
            parts.append(f"frozen {' and '.join(self.normalisers)}")
        if not self.wrappers and not self.normalisers:
            parts.append("no wrappers")
        parts.append("no time limit" if self.limit is None else f"time limit {self.limit:,}")
        return printable(", ".join(parts))
