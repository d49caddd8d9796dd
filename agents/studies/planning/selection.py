"""Which rows a report has, and what they are called."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from rodeo_agents.common.registry import AGENTS
from rodeo_agents.studies.planning.agent_specs import AgentSpec
from rodeo_env.utils import InputError


@dataclass(frozen=True)
class Selection:
    """A row is named by its name or its title, and all the arms of a sweep by their agent's.

    Attributes:
        only: The rows to keep, in their order. With none, all are kept.
        renames: Each is OLD=NEW. Either name may hold a `=` too.
    """

    only: Sequence[str] = ()
    renames: Sequence[str] = ()

    def keeps(self, spec: AgentSpec) -> bool:
        return not self.only or self._place(spec) is not None

    def keeps_name(self, name: str) -> bool:
        """Say whether a row is kept of which only the name is known, since none of its runs has begun."""
        family = name.rpartition(" (")[0] or name  # a sweep's arm has its settings in brackets
        return any(self.keeps(AgentSpec(family=each, kind=each if each in AGENTS else None)) for each in (name, family))

    def applied(self, specs: list[AgentSpec]) -> dict[str, AgentSpec]:
        """The rows that are kept, by their old names."""
        self.require_known(specs)
        kept = sorted(filter(self.keeps, specs), key=lambda each: self._place(each) or 0)
        shown = {each.name: self._renamed(each) for each in kept}
        if twice := [title for title, count in Counter(each.name for each in shown.values()).items() if count > 1]:
            raise InputError(f"--rename would give two rows the name {twice[0]}")
        return shown

    def require_known(self, specs: list[AgentSpec]) -> None:
        names = ", ".join(each.name for each in specs)
        hint = "" if any(each.is_published for each in specs) else "; for the published rows, add --baselines"
        for rename in self.renames:
            if not any(_new_name(rename, word) for each in specs for word in _words_for(each)):
                raise InputError(f"--rename needs OLD=NEW, where OLD is one of {names}; not {rename}{hint}")
        for word in self.only:
            if not any(word in _words_for(each) | _words_for(self._renamed(each)) for each in specs):
                raise InputError(f"--only: there is no row called {word}, but only {names}{hint}")

    def _place(self, spec: AgentSpec) -> int | None:
        words = _words_for(spec) | _words_for(self._renamed(spec))
        return next((at for at, word in enumerate(self.only) if word in words), None)

    def _renamed(self, spec: AgentSpec) -> AgentSpec:
        for rename in self.renames:
            if new := _new_name(rename, spec.name) or _new_name(rename, spec.title):
                return replace(spec, alias=new)
        for rename in self.renames:
            if new := next(filter(None, (_new_name(rename, word) for word in _words_for(spec))), None):
                return replace(spec, alias=new + spec.suffix)
        return spec


def _words_for(spec: AgentSpec) -> set[str]:
    agent = replace(spec, setting={}, alias=None)
    return {spec.name, spec.title, agent.name, agent.title}


def _new_name(rename: str, old: str) -> str | None:
    return rename.removeprefix(f"{old}=").strip() if rename.startswith(f"{old}=") else None
