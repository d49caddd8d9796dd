"""Each example runs as a user runs it, and shows what it says that it does."""

import re
import runpy
import subprocess
import sys

import gymnasium as gym
import numpy as np
import pytest

from rodeo_env import Game, evaluate

from helpers import ROOT, needs_offline, needs_train, plain_play

pytestmark = [needs_train, pytest.mark.slow]


def printed(name, *arguments, folder):
    done = subprocess.run(
        [sys.executable, ROOT / "examples" / name, *arguments], capture_output=True, text=True, cwd=folder
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def percentages(text):
    return [float(number) for number in re.findall(r"(-?[\d.]+)%", text)]


def test_the_hand_written_policy_takes_the_rounds_that_are_printed(tmp_path):
    text = printed("hand_written_policy.py", folder=tmp_path)
    rounds = float(re.search(r"([\d.]+) rounds against 24.01", text)[1])
    lure = runpy.run_path(ROOT / "examples" / "hand_written_policy.py")["lure"]
    env = gym.make("Rodeo-v0")
    mean, error = plain_play(env, lambda cells, _: lure(cells[None], env.unwrapped.action_masks()[None])[0], 200)
    assert rounds == pytest.approx(-mean, abs=4 * error)


@pytest.mark.parametrize(
    ("name", "arguments"), [("sb3_model.py", "--steps 80000"), ("torch_network.py", "--updates 1000")]
)
def test_the_learners_learn(name, arguments, tmp_path):
    assert percentages(printed(name, *arguments.split(), folder=tmp_path))[-1] < 100  # a random robot's gap is 977%


def test_an_agent_for_levels_is_scored_on_other_kinds(tmp_path):
    from rodeo_agents import LevelsPPOAgent

    agent = LevelsPPOAgent(gym.make("RodeoProcgen-v0", num_levels=5), seed=0, envs=32).learn(512)
    agent.save(tmp_path / "agent")
    text = printed("unseen_levels.py", "agent", "--levels", "5", "2", "--corrals", "small", folder=tmp_path)
    assert re.findall(r"\| 2 (\w+) levels of 5 × 5", text) == ["open", "rooms", "maze"]
    assert f"| `small` | 200 | {evaluate(Game('small'), agent, limit=200).gap:.2%} |" in text


def table(text, columns):
    """Return the numbers of the lines that end in so many of them, as an array."""
    rows = re.findall(rf"((?: +[-+]?[\d,.]+%?){{{columns}}})$", text, re.MULTILINE)
    return np.array([re.sub("[,%]", "", row).split() for row in rows], float)


def test_sampled_gradients_turn_towards_the_exact_one(tmp_path):
    text = printed("policy_gradient.py", "--most-episodes", "4096", "--repeats", "3", folder=tmp_path)
    length, slope = map(float, re.findall(r"\d+\.\d+", text)[:2])
    assert 0 < length == pytest.approx(slope, rel=1e-4)
    _, steps, reinforce, with_advantages = table(text, 4).T
    assert reinforce[0] < 0.5 < reinforce[-1] < 0.98 < with_advantages[-1]
    assert f"has {steps[with_advantages >= 0.9][0]:,.0f} steps" in text


def test_dqn_starts_by_overestimating_and_comes_down(tmp_path):
    text = printed("dqn_overestimation.py", "--steps", "19200", "--points", "2", folder=tmp_path)
    steps, overestimation, error, *_ = table(text, 6).T
    assert steps.tolist() == [9600, 19200]
    assert 20 > overestimation[0] > overestimation[1] > 5  # no policy is worth less than −20 at this discount
    assert (error >= overestimation).all()


@needs_offline
def test_fitted_q_is_nearer_the_exact_value_than_importance_sampling(tmp_path):
    text = printed("off_policy_evaluation.py", "--episodes", "200", "--datasets", "3", folder=tmp_path)
    exact, mean, _, _, error = table(text, 5).T
    assert error[0] > error[1] > error[2]
    assert mean[2] == pytest.approx(exact[2], rel=0.05)


def test_the_training_script_learns_and_draws_its_curve(rodeo, inline):
    done = rodeo("train", ROOT / "examples" / "torch_ppo.py", "--corral", "small", "--steps", 163_840, "--json")
    [run] = done.json["runs"]
    assert run["steps"] == 163_840
    assert len(run["curve"]) == 20
    assert run["gap"] < 1 < run["curve"][0]["gap"]


def test_the_search_prunes(tmp_path):
    pytest.importorskip("optuna")
    text = printed("optuna_search.py", "--trials", "6", "--steps", "20000", folder=tmp_path)
    assert 0 < int(text.split()[0]) < 6


def test_the_plot_of_curves_has_each_agents_median_on_one_game(tmp_path):
    import matplotlib.pyplot as plt

    plt.switch_backend("agg")
    rows = ["corral,agent,seed,steps,gap", "other,ϵ,0,10,9", "small,unsteady,0,,1"]
    for seed, gap in enumerate([0.1, 0.2, 0.9]):
        rows += [f"small,ϵ,{seed},10,{2 * gap}", f"small,ϵ,{seed},20,{gap}"]
    (tmp_path / "curves.csv").write_text("\n".join(rows), encoding="utf-8-sig")
    main = runpy.run_path(ROOT / "examples" / "plot_curves.py")["main"]
    with plt.rc_context():
        main(tmp_path / "curves.csv", corral="small", out=tmp_path / "mine.pdf")
    [line] = plt.gca().get_lines()
    plt.close()
    assert line.get_label() == "ϵ"
    assert line.get_xydata().tolist() == [[10, 40], [20, 20]]
    assert (tmp_path / "mine.pdf").read_bytes().startswith(b"%PDF")
