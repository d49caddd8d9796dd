import random
import sys
from contextlib import AbstractContextManager, chdir, redirect_stdout
from types import SimpleNamespace

import numpy as np
import pytest

from rodeo_agents.user_code import Program, RunFailed, sources
from rodeo_agents.user_code.errors import explain


class InlineSupervisor(AbstractContextManager):
    """A `Supervisor` that runs its job in this process, and then undoes what loading the user's file changed."""

    def __exit__(self, *error):
        pass

    def begin(self, job, timeout=None):
        self.job = job

    def result(self, progress=None, stop=None):
        job = self.job
        child = SimpleNamespace(progress=lambda stage, sweeps: None, inputs=SimpleNamespace(digests=dict))
        random.seed(job.seed)
        np.random.seed(job.seed)  # noqa: NPY002
        module = None
        with pytest.MonkeyPatch.context() as patch, chdir(job.agent.folder), redirect_stdout(sys.stderr):
            patch.setattr(sys, "argv", list(sys.argv))
            patch.setattr(sys, "path", list(sys.path))
            patch.setitem(sys.modules, "__main__", sys.modules["__main__"])
            try:
                module = sources.run(job.agent)
                return job.work(Program(job.agent, module, job.seed), child)
            except Exception as error:
                error.__traceback__ = error.__traceback__.tb_next  # or this file would count as the user's
                raise RunFailed(explain(error, job.agent.path)) from None
            finally:
                if module:
                    del sys.modules[module.__name__]


@pytest.fixture
def same_process(monkeypatch):
    """Let evaluate, train and compare run users' files in this process, for a test that is not about the process."""
    monkeypatch.setattr("rodeo_agents.assessment.rows.Supervisor", InlineSupervisor)
    monkeypatch.setattr("rodeo_agents.user_code.supervisor.Supervisor", InlineSupervisor)
