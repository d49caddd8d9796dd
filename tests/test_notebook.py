"""What a notebook shows."""

import base64
import io
import itertools
import re

import gymnasium as gym
import numpy as np
import pytest
from PIL import Image

from rodeo_env import Corral, Game, evaluate, lost_rounds, replay, simulate, solve
from rodeo_env.notebook import picture_of

from helpers import run_python

SHOW_IN_IPYTHON = """
import base64
from IPython import InteractiveShell
shell = InteractiveShell.instance()
from rodeo_env import Game
game = Game("small")
print(shell.display_formatter.format(game)[0]["text/html"])
print(base64.b64encode(shell.display_formatter.format(game.corral)[0]["image/png"]).decode())
"""


@pytest.fixture(scope="module")
def solution():
    return solve(Game("small"))


@pytest.fixture(scope="module")
def episode(solution):
    return replay(gym.make("RodeoSmall-v0"), solution, seed=3)


def picture_in(html):
    return Image.open(io.BytesIO(base64.b64decode(re.search(r"base64,([^\"]*)", html)[1])))


def test_ipython_shows_a_game_and_its_corral_as_pictures():
    html, png = run_python(SHOW_IN_IPYTHON).splitlines()
    assert picture_in(f"base64,{png}").size == picture_in(html).size
    assert "1,722 states" in html


def test_a_corrals_repr_is_one_plain_line():
    assert repr(Corral.load("small")) == "Corral('small', shape=(7, 7), bull=(0, 0), robot=(6, 6), pens=1)"


def test_a_solution_is_shown_as_a_picture(solution):
    png, _ = solution._repr_png_()
    assert Image.open(io.BytesIO(png)).format == "PNG"


def test_a_solutions_repr_gives_t_star_and_any_horizon(solution):
    assert "t_star=15.170" in repr(solution)
    assert "horizon=5" in repr(solve(solution.game, horizon=5))


def test_a_corrals_name_stays_text():
    html = picture_of(Game(Corral(("B.X", "..C"), '"><script>')))
    assert "<script>" not in html
    assert "&lt;script&gt;" in html


def test_scores_are_tables_of_their_own_metrics():
    def north(cells):
        return 0

    env = gym.make("RodeoSmall-v0")
    report = evaluate(env, north)
    losses = lost_rounds(env, north)
    sampled = simulate(env, north, 5)
    assert f"<td>{report.expected_return:.4f}</td>" in report._repr_html_()
    assert f"<td>{losses.worst(1)[0].bull}</td>" in losses._repr_html_()
    assert f"<td>≈ {sampled.gap:.1%}</td>" in sampled._repr_html_()


def test_a_replay_is_an_episode_that_the_rules_allow(solution, episode):
    game = solution.game
    assert episode.positions[0] == (game.corral.bull, game.corral.robot)
    for (bull, _), (next_bull, robot) in itertools.pairwise(episode.positions):
        assert game.bull_replies(bull, robot)[next_bull] > 0
    assert episode.ending == "penned"
    last_bull, _ = episode.positions[-1]
    assert game.corral.pens[last_bull]


def test_the_seed_decides_a_replay(solution, episode):
    assert replay(solution.game, solution, seed=3) == episode
    assert replay(solution.game, solution, seed=4) != episode


def test_a_replay_is_saved_only_as_a_gif(episode, tmp_path):
    with pytest.raises(ValueError, match=r"end in \.gif"):
        episode.save(tmp_path / "episode.png")


def test_a_saved_replay_has_the_frames_that_a_notebook_shows(episode, tmp_path):
    episode.save(tmp_path / "episode.gif")
    with Image.open(tmp_path / "episode.gif") as saved:
        assert saved.n_frames == picture_in(episode._repr_html_()).n_frames > episode.rounds


@pytest.mark.parametrize("limit", [1, 30])
def test_a_replay_plays_through_wrappers_with_memory(limit):
    env = gym.wrappers.FrameStackObservation(gym.make("Rodeo-v0"), 2)
    observed_shapes = []

    def agent(frames):
        observed_shapes.append(np.shape(frames)[-2:])
        return 0

    episode = replay(env, agent, start=((12, 0), (12, 12)), limit=limit)
    assert episode.rounds == limit
    assert episode.ending == "cut off"
    assert set(observed_shapes) == {(2, 4)}
    assert picture_in(episode._repr_html_()).format == "GIF"
