"""A copy of a user's object shares nothing that trying it could change."""

import abc
from types import ModuleType

from rodeo_env.adapters import copy_of

NOTES = []


def test_a_copy_has_its_own_classes_closures_globals_and_modules():
    held, helper = [], ModuleType("helper")
    helper.notes = []

    class Base(abc.ABC):
        notes = []  # noqa: RUF012

        @abc.abstractmethod
        def note(self):
            self.notes.append(1)

    class Agent(Base):
        @property
        def stores(self):
            return [self.notes, held, NOTES, helper.notes]

        def note(self):
            super().note()
            for store in self.stores[1:]:
                store.append(1)

    agent = Agent()
    stores, note = agent.stores, copy_of(agent.note)
    note()
    assert note.__self__.stores == [[1]] * 4
    assert stores == [[]] * 4
    assert list(map(id, agent.stores)) == list(map(id, stores))


def test_a_closure_may_name_what_is_not_yet_set():
    def policy(is_ready):
        return later if is_ready else 0

    assert copy_of(policy)(False) == 0
    later = 1
