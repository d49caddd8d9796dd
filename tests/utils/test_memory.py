import subprocess
import sys

import psutil
import pytest

from rodeo_agents.studies.planning.listener import Silence
from rodeo_agents.studies.running import pools
from rodeo_env.utils import memory

MIB = 2**20


@pytest.mark.parametrize(
    ("line", "folder", "names"),
    [
        ("0::/job/step", "", ("memory.max", "memory.current", "inactive_file")),
        ("4:cpu,memory:/job/step", "memory", ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file")),
    ],
)
def test_the_tightest_limit_above_a_nested_cgroup_counts(line, folder, names, tmp_path, monkeypatch):
    (tmp_path / "own").write_text(f"1:name=systemd:/\n{line}\n")
    for group, limit, use in (("job", 500 * MIB, 450 * MIB), ("job/step", "max", 100 * MIB)):
        place = tmp_path / folder / group
        place.mkdir(parents=True)
        (place / names[0]).write_text(f"{limit}\n")
        (place / names[1]).write_text(f"{use}\n")
        (place / "memory.stat").write_text(f"anon 1\n{names[2]} {30 * MIB}\n")
    monkeypatch.setattr(memory, "OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(memory, "CGROUPS", tmp_path)
    assert memory.available_memory() == 80 * MIB


@pytest.mark.slow
def test_workers_share_what_is_free(monkeypatch):
    monkeypatch.setattr(pools, "available_memory", lambda: 2000 * MIB)
    pool = pools.open_pool(4, None, 4, 900 * MIB, Silence())
    try:
        assert pool.slots == 2
        assert 500 * MIB < pool.submit(0, memory.available_memory).result() < 1000 * MIB
    finally:
        pool.close()


@pytest.mark.slow
@pytest.mark.skipif(not hasattr(psutil, "RLIMIT_AS"), reason="needs ulimit -v")
@pytest.mark.parametrize(("room", "ending"), [(20, "refused"), (280, "refused"), (900, "answered")])
def test_under_a_cap_on_address_space_there_is_an_answer_or_a_refusal(room, ending):
    code = f"""
import psutil
from rodeo_env import Game, TooLargeError, evaluate
def uniform(cells, action_masks):
    return action_masks / action_masks.sum(axis=1, keepdims=True)
evaluate(Game("small"), uniform, limit=50)
process = psutil.Process()
process.rlimit(psutil.RLIMIT_AS, (process.memory_info().vms + {room * MIB},) * 2)
try:
    print(f"{{evaluate(Game('classic-25'), uniform, limit=50).gap:.2f}}")
except TooLargeError:
    print("refused")
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    was_refused = done.stdout.strip() == "refused"
    assert was_refused == (ending == "refused")
