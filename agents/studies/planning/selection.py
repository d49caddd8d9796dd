"""The choice of which rows a report has, and of what they are called."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from rodeo_agents.common.registry import AGENTS
from rodeo_agents.studies.planning.agent_specs import AgentSpec
from rodeo_env.utils import InputError


@dataclass(frozen=True)
class Selection:
    """The options `--only` and `--rename` of a report.

    They refer to a row by its name or its title, and to all the arms of a sweep by their agent's name or title.

    Attributes:
        only: The rows to keep, in their order. With none, all are kept.
        renames: Each is OLD=NEW. Either name may hold a `=` too.
    """

    only: Sequence[str] = ()
    renames: Sequence[str] = ()

    def keeps(self, spec: AgentSpec) -> bool:
        """Return whether the report keeps this agent's row."""
        return not self.only or self._position(spec) is not None

    def keeps_name(self, name: str) -> bool:
        """Return whether the report keeps a row of which only the name is known, since none of its runs has begun."""
        family = name.rpartition(" (")[0] or name  # a sweep's arm has its settings in brackets
        for candidate in (name, family):
            kind = candidate if candidate in AGENTS else None
            if self.keeps(AgentSpec(family=candidate, kind=kind)):
                return True
        return False

    def apply(self, specs: list[AgentSpec]) -> dict[str, AgentSpec]:
        """Return the agents that are kept, renamed and in the order asked for, keyed by their old names.

        Refuse an unknown name, or a rename that gives two rows the same name.
        """
        self.require_known(specs)
        kept = sorted(filter(self.keeps, specs), key=lambda spec: self._position(spec) or 0)
        selected = {spec.name: self._renamed(spec) for spec in kept}
        for name, count in Counter(spec.name for spec in selected.values()).items():
            if count > 1:
                raise InputError(f"--rename would give two rows the name {name}")
        return selected

    def require_known(self, specs: list[AgentSpec]) -> None:
        """Refuse a name in either option that is the name of none of these agents."""
        names = ", ".join(spec.name for spec in specs)
        hint = "" if any(spec.is_published for spec in specs) else "; for the published rows, add --baselines"
        old_names: set[str] = set()
        new_names: set[str] = set()
        for spec in specs:
            old_names |= _names_for(spec)
            new_names |= _names_for(self._renamed(spec))
        for rename in self.renames:
            if not any(_new_name(rename, old_name) for old_name in old_names):
                raise InputError(f"--rename needs OLD=NEW, where OLD is one of {names}; not {rename}{hint}")
        for name in self.only:
            if name not in old_names | new_names:
                raise InputError(f"--only: there is no row called {name}; the rows are {names}{hint}")

    def _position(self, spec: AgentSpec) -> int | None:
        """Return where `only` first lists the agent, under an old name or a new one, or None if it does not."""
        names = _names_for(spec) | _names_for(self._renamed(spec))
        return next((position for position, name in enumerate(self.only) if name in names), None)

    def _renamed(self, spec: AgentSpec) -> AgentSpec:
        """Apply the rename of this very row, or else that of its whole sweep, which keeps the arm's suffix."""
        for rename in self.renames:
            new_name = _new_name(rename, spec.name) or _new_name(rename, spec.title)
            if new_name:
                return replace(spec, alias=new_name)
        for rename in self.renames:
            for old_name in _names_for(spec):
                new_name = _new_name(rename, old_name)
                if new_name:
                    return replace(spec, alias=new_name + spec.suffix)
        return spec


def _names_for(spec: AgentSpec) -> set[str]:
    """Return every name by which an option may refer to this row."""
    unswept = replace(spec, setting={}, alias=None)
    return {spec.name, spec.title, unswept.name, unswept.title}


def _new_name(rename: str, old_name: str) -> str | None:
    """Return the NEW of an OLD=NEW if its OLD is this name, and else None."""
    prefix = f"{old_name}="
    return rename.removeprefix(prefix).strip() if rename.startswith(prefix) else None
