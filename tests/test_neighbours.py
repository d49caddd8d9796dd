"""TorchRL and pymdptoolbox. The other libraries' checks are beside the tests of the parts that they check."""

import numpy as np
import pytest
from scipy import sparse

from rodeo_env import Game, solve

from helpers import EVERY_ENV


@pytest.mark.parametrize(("env_id", "kind"), EVERY_ENV)
def test_the_env_passes_torchrls_check(env_id, kind):
    torchrl = pytest.importorskip("torchrl.envs")
    # One-hot, which is TorchRL's default, would take a vector as long as the states for each index.
    env = torchrl.GymEnv(env_id, observation=kind, categorical_action_encoding=kind == "index")
    torchrl.check_env_specs(env, seed=0)
    assert env.rollout(3)["next", "reward"].flatten().tolist() == [-1, -1, -1]


@pytest.mark.filterwarnings("ignore::scipy.sparse.SparseEfficiencyWarning")
@pytest.mark.parametrize("method", ["ValueIteration", "PolicyIteration"])
@pytest.mark.parametrize("options", [[], ["--lethal", "--temper", 0.7]], ids=str)
def test_pymdptoolbox_solves_the_exported_matrices(rodeo, tmp_path, method, options):
    mdp = pytest.importorskip("mdptoolbox.mdp")
    (tmp_path / "yard.txt").write_text("B..\n.X#\n..C")
    assert rodeo("export", "--corral", "yard.txt", "--out", "out", *options).status == 0
    matrices = [sparse.load_npz(f"out/transitions-{action}.npz") for action in range(8)]
    keywords = {"epsilon": 1e-9} if method == "ValueIteration" else {"max_iter": 30}
    theirs = getattr(mdp, method)(matrices, np.load("out/rewards.npy"), 0.9, **keywords)
    theirs.run()
    game = Game("yard.txt", lethal=bool(options), temper=0.7 if options else 1)
    ours = solve(game, discount=0.9).values
    assert -np.array(theirs.V)[: game.n_states] == pytest.approx(ours[: game.n_states], abs=1e-6)
