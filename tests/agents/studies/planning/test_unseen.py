"""Studies on unseen levels."""

import json
import shutil

import gymnasium as gym
import numpy as np
import pytest

import rodeo_agents
from rodeo_agents.common.bull_model import BullModel
from rodeo_agents.studies.planning.unseen import choose_test_levels
from rodeo_env import Corral, Game, evaluate
from rodeo_env.envs import Grid, LevelSet

from helpers import needs_train, without_times

pytestmark = pytest.mark.usefixtures("inline", "no_pictures")

LEVELS = ["--levels", 4, "--size", 5, "--kind", "open", "maze", "--test-levels", 2]
COMPARE_FLIPPED = ["compare", *LEVELS, "--agents", "mine.py", "--steps", 5, "--out", "out", "--json"]
FLIPPED = """
import gymnasium as gym
def policy(env, steps):
    env = gym.wrappers.TransformObservation(env, lambda grid: grid[::-1], env.observation_space)
    env.reset()
    env.step(0)
    return lambda flipped: int(flipped[0].argmax() % 8)
"""


def test_no_test_level_has_the_walls_of_a_training_level():
    test = choose_test_levels(LevelSet.of(100, size=7, kind=["rooms", "maze"]), 12)
    trained = [Corral.generate(7, level, ("rooms", "maze")[level % 2]).walls.tolist() for level in range(100)]
    for kind, levels in test.by_kind:
        assert len(levels) == 12
        assert levels[-1] > 1_000_024  # some were passed over
        assert not any(Corral.generate(7, level, kind).walls.tolist() in trained for level in levels)


def test_the_test_levels_that_mirror_a_training_level_are_counted():
    def images(corral, marks):
        grid = np.array([[cell if cell in marks else "." for cell in row] for row in corral.rows])
        return {str(np.rot90(each, turn).tolist()) for each in (grid, grid.T) for turn in range(4)}

    levels = LevelSet.of(100, size=7, kind="rooms")
    test = choose_test_levels(levels, 12)
    corrals = [levels.game_at(level).corral for level in test.numbers]
    seen = {marks: set().union(*(images(levels.game_at(n).corral, marks) for n in range(100))) for marks in ("#", "#X")}
    mirrored = [sum(bool(images(each, marks) & seen[marks]) for each in corrals) for marks in seen]
    distinct = len({corral.walls.tobytes() for corral in corrals})
    assert mirrored[0] > 0
    assert test.layouts == ((distinct, *mirrored),)


def test_too_few_layouts_are_not_called_unseen(rodeo):
    done = rodeo("compare", "--levels", 200, "--size", 5, "--kind", "rooms", "--agents", "random", "--test-levels", 2)
    assert done.out.count("unseen") == 1
    assert "not unseen" in done.out


@pytest.fixture(scope="module")
def flipped_study(tmp_path_factory, rodeo_in):
    """Return the folder from which a learner with a wrapper was run into `out`."""
    folder = tmp_path_factory.mktemp("flipped")
    (folder / "mine.py").write_text(FLIPPED)
    done = rodeo_in(folder, *COMPARE_FLIPPED)
    assert done.status == 0, done.err
    return folder


def test_a_users_learner_is_scored_through_its_wrappers(flipped_study):
    [run] = json.loads((flipped_study / "out/results.json").read_text())["runs"]
    training_levels = {"open": (0, 2), "maze": (1, 3)}
    for kind, test_levels in choose_test_levels(LevelSet.of(4, size=5, kind=["open", "maze"]), 2).by_kind:
        for metric, numbers in (("gap", test_levels), ("training_gap", training_levels[kind])):
            env = gym.make("RodeoProcgen-v0", corrals=[Corral.generate(5, level, kind) for level in numbers])
            expected = evaluate(env, lambda grid: int(grid[3].argmax() % 8), limit=200).gap
            assert run["kinds"][kind][metric] == pytest.approx(expected)


def test_the_page_shows_the_worst_levels(flipped_study):
    assert (flipped_study / "out/report.html").read_text().count("<svg") == 4


def test_a_study_on_levels_grows_and_merges(rodeo, flipped_study):
    shutil.copytree(flipped_study, ".", dirs_exist_ok=True)
    grown = rodeo(*COMPARE_FLIPPED, "--seeds", 2, "--resume").json
    assert without_times(rodeo("report", "out", "--out", "again", "--json").json) == without_times(grown)


def test_a_learner_of_one_game_is_refused(rodeo):
    assert rodeo("compare", *LEVELS, "--agents", "q-learning").is_refusal("needs one game")


@pytest.mark.parametrize("options", [{}, {"lethal": True, "can_wait": True, "cut_corners": False, "temper": 0.6}])
def test_the_plan_from_watching_alone_is_near_the_optimum_elsewhere(options):
    envs = gym.make_vec(
        "RodeoProcgen-v0", 500, num_levels=60, kind=["open", "maze"], autoreset_mode="Disabled", **options
    )
    model = BullModel(1)
    rng = np.random.default_rng(0)
    grids, _ = envs.reset(seed=0)
    for _ in range(400):
        masks = envs.action_masks().astype(int)
        next_grids, rewards, terminated, truncated, _ = envs.step((rng.random(masks.shape) + masks).argmax(axis=1))
        model.watch(grids, masks, rewards, next_grids)
        ended = terminated | truncated
        grids = envs.reset(options={"reset_mask": ended})[0] if ended.any() else next_grids
    game = Game("decoy", **options)
    cells = game.split(np.arange(game.n_states))
    masks = game.action_masks(*cells)
    regrets = model.features(Grid(game).batch(*cells), masks)[:, :, 1]
    assert evaluate(game, np.where(masks, regrets, np.inf).argmin(axis=1), limit=200).gap < 0.02


@needs_train
@pytest.mark.slow
def test_our_agent_trains_without_the_solver_or_the_model_of_the_game(monkeypatch):
    agent = rodeo_agents.LevelsPPOAgent(
        gym.make("RodeoProcgen-v0", num_levels=5), seed=0, envs=8, batch_size=64, model_share=0.2
    )
    for name in ("solver.value_iteration.Solution", "solver.horizon.Induction.step", "envs.single.TransitionTable"):
        monkeypatch.setattr(f"rodeo_env.{name}", None)
    assert agent.learn(1280).snapshot().arrays()["bull/moves"].sum() == 256
