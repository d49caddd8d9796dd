import os
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from helpers import InlinePool, call_rodeo

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=60, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
os.environ.setdefault("OMP_NUM_THREADS", "1")
# On Arm, torch hands even tiny matrices to oneDNN, which makes our small layers many times slower.
os.environ.setdefault("TORCH_MKLDNN_MATMUL_MIN_SIZE", str(10**9))


@pytest.fixture
def rodeo(capsys, monkeypatch, tmp_path):
    """Run a command in this process, from an empty folder."""
    monkeypatch.chdir(tmp_path)
    return lambda *arguments: call_rodeo(arguments, capsys, monkeypatch)


@pytest.fixture
def dummy_display(monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")


@pytest.fixture
def inline(monkeypatch):
    monkeypatch.setattr("rodeo_agents.studies.study.open_pool", lambda *arguments: InlinePool())


@pytest.fixture
def tiny(rodeo):
    Path("tiny.txt").write_text("B...\n.#X.\n...C")
    return ["--corral", "tiny.txt"]


@pytest.fixture(autouse=True)
def only_slow_tests_train_networks(request):
    """So that `-m "not slow"` stays quick."""
    if "torch" not in sys.modules or request.node.get_closest_marker("slow"):
        yield
        return
    from torch.optim.optimizer import register_optimizer_step_pre_hook

    with register_optimizer_step_pre_hook(lambda *_: pytest.fail("this test trains a network, so mark it slow")):
        yield


@pytest.fixture
def no_pictures(monkeypatch):
    monkeypatch.setattr("rodeo_agents.studies.reporting.plots.plots", lambda groups: ())
