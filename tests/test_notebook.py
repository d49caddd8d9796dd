"""What a notebook shows."""

import base64
import io
import re

import gymnasium as gym
import numpy as np
import pytest
from PIL import Image

from rodeo_env import Corral, Game, evaluate, lost_rounds, replay, simulate, solve
from rodeo_env.notebook import picture_of

from helpers import run_python


def shown_by_ipython(expression, kind):
    shell = "from IPython import InteractiveShell as S; shell = S.instance(); from rodeo_env import Corral, Game; "
    data = f"data = shell.display_formatter.format({expression})[0][{kind!r}]; "
    return run_python(
        shell + data + "import base64; print(base64.b64encode(data).decode() if type(data) is bytes else data)"
    )


def picture_in(html):
    return Image.open(io.BytesIO(base64.b64decode(re.search(r"base64,([^\"]*)", html)[1])))


def test_a_corral_a_game_and_a_solution_are_pictures_with_plain_reprs():
    game = Game("small")
    html, png = shown_by_ipython("Game('small')", "text/html"), shown_by_ipython("Game('small').corral", "image/png")
    assert picture_in(f"base64,{png}").size == picture_in(html).size
    assert "1,722 states" in html
    assert repr(game.corral) == "Corral('small', shape=(7, 7), bull=(0, 0), robot=(6, 6), pens=1)"
    assert Image.open(io.BytesIO(solve(game)._repr_png_()[0])).format == "PNG"
    assert "t_star=15.170" in repr(solve(game))
    assert "horizon=5" in repr(solve(game, horizon=5))


def test_a_corrals_name_stays_text():
    html = picture_of(Game(Corral(("B.X", "..C"), '"><script>')))
    assert "<script>" not in html
    assert "&lt;script&gt;" in html


def test_scores_are_tables_of_their_own_figures():
    env, north = gym.make("RodeoSmall-v0"), lambda cells: 0
    report, losses, sampled = evaluate(env, north), lost_rounds(env, north), simulate(env, north, 5)
    assert f"<td>{report.expected_return:.4f}</td>" in report._repr_html_()
    assert f"<td>{losses.worst(1)[0].bull}</td>" in losses._repr_html_()
    assert f"<td>≈ {sampled.gap:.1%}</td>" in sampled._repr_html_()


def test_a_replay_is_the_episode_that_the_rules_allow(tmp_path):
    game = Game("small")
    solution = solve(game)
    episode = replay(gym.make("RodeoSmall-v0"), solution, seed=3)
    assert episode.positions[0] == (game.corral.bull, game.corral.robot)
    for (bull, _), (next_bull, robot) in zip(episode.positions, episode.positions[1:], strict=False):
        assert game.bull_replies(bull, robot)[next_bull] > 0
    assert episode.ending == "penned"
    assert game.corral.pens[episode.positions[-1][0]]
    assert episode == replay(game, solution, seed=3) != replay(game, solution, seed=4)
    with pytest.raises(ValueError, match=r"end in \.gif"):
        episode.save(tmp_path / "episode.png")
    episode.save(tmp_path / "episode.gif")
    with Image.open(tmp_path / "episode.gif") as saved:
        assert saved.n_frames == picture_in(episode._repr_html_()).n_frames > episode.rounds


@pytest.mark.parametrize("limit", [1, 30])
def test_a_replay_plays_through_wrappers_with_memory(limit):
    env, shown = gym.wrappers.FrameStackObservation(gym.make("Rodeo-v0"), 2), []

    def agent(frames):
        shown.append(np.shape(frames)[-2:])
        return 0

    episode = replay(env, agent, start=((12, 0), (12, 12)), limit=limit)
    assert (episode.rounds, episode.ending, set(shown)) == (limit, "cut off", {(2, 4)})
    assert picture_in(episode._repr_html_()).format == "GIF"
