import subprocess
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from PIL import Image, ImageFont, ImageSequence

from rodeo_env import Game, InputError, RodeoEnv
from rodeo_env.rendering import with_fonts
from rodeo_env.rendering.drawing import label, palette, sprites, text
from rodeo_env.rendering.drawing.scene import Scene, in_motion


def frame(options=None, **keywords):
    env = gym.make("Rodeo-v0", render_mode="rgb_array", **keywords)
    env.reset(options=options)
    return env.render()


def pixels_of(picture, colour, slack=12):
    return np.argwhere((np.abs(picture.astype(int) - colour) < slack).all(axis=2))


@pytest.mark.parametrize(
    "corral", ["classic-5", "classic", "two-pens", "classic-101", "classic-501", ["BXC"], list("B.X..C")], ids=str
)
def test_both_players_and_the_pen_can_be_seen(corral, monkeypatch):
    monkeypatch.delattr("rodeo_env.solver.value_iteration._value_iteration")  # a frame never waits for a solve
    picture = frame(corral=corral)
    height, width, channels = picture.shape
    assert picture.dtype == np.uint8
    assert channels == 3
    assert height % 2 == 0
    assert width % 2 == 0
    assert max(picture.shape) < 800
    assert len(pixels_of(picture, palette.MUZZLE))
    assert len(pixels_of(picture, palette.STEEL))
    assert len(pixels_of(picture, palette.GRASS_DARK, 40))  # the bull's view may tint it


def test_the_players_are_drawn_where_they_stand():
    picture = frame({"bull": (11, 1), "robot": (1, 11)})
    bull_y, bull_x = np.median(pixels_of(picture, palette.MUZZLE), axis=0) / picture.shape[:2]
    robot_y, robot_x = np.median(pixels_of(picture, palette.STEEL), axis=0) / picture.shape[:2]
    assert bull_y > 0.8
    assert bull_x < 0.2
    assert robot_y < 0.3
    assert robot_x > 0.8


def test_a_charge_is_shown_only_in_sight():
    in_sight = frame({"bull": (2, 2), "robot": (2, 4)})
    out_of_sight = frame({"bull": (2, 2), "robot": (2, 5)})
    assert len(pixels_of(in_sight, palette.ALARM)) > 1000
    assert len(pixels_of(out_of_sight, palette.ALARM)) < 1000


def test_the_robot_moves_first_and_then_the_bull():
    game = Game()
    before = Scene.at(game, (2, 2), (2, 5), 0)
    after = Scene.at(game, (2, 3), (2, 4), 1)
    moments = [in_motion(game, before, after, progress) for progress in (0.25, 0.75, 1)]
    assert [(scene.bull, scene.robot, scene.mood) for scene in moments] == [
        ((2, 2), (2, 4.5), "Wandering"),
        ((2, 2.5), (2, 4), "Charging!"),
        ((2, 3), (2, 4), "Charging!"),
    ]


def test_frames_survive_another_library_quitting_pygame(dummy_display, monkeypatch):
    import pygame

    monkeypatch.setitem(RodeoEnv.metadata, "render_fps", 1000)
    first = frame()
    env = RodeoEnv(render_mode="human")
    env.reset()
    pygame.quit()
    assert env.step(0)[1] == -1
    env.close()
    assert np.array_equal(frame(), first)


@pytest.mark.slow
def test_gymnasiums_record_video_writes_a_file(tmp_path):
    pytest.importorskip("moviepy")
    env = gym.make("RodeoSmall-v0", render_mode="rgb_array", max_episode_steps=3)
    with gym.wrappers.RecordVideo(env, str(tmp_path / "videos")) as recorder:
        recorder.reset(seed=0)
        for _ in range(3):
            recorder.step(0)
    [video] = (tmp_path / "videos").glob("*.mp4")
    assert video.stat().st_size > 1000


def test_recording_a_gif_needs_no_display(rodeo, monkeypatch):
    monkeypatch.delenv("DISPLAY", raising=False)
    done = rodeo("watch", "--corral", "small", "--agent", "value-iteration", "heuristic", "--record", "pair.gif")
    assert done.out.count("penned in") == 2
    with Image.open("pair.gif") as gif:
        assert gif.n_frames > 30
        assert gif.width > 1.5 * gif.height


def test_a_gif_marks_mistakes_and_an_agents_prints_stay_out_of_the_results(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("line.txt").write_text("B.X..\n.....\n....C")
    Path("chatty.py").write_text("def policy(cells):\n    print('thinking')\n    return 6\n")
    words = ["watch", "--corral", "line.txt", "--sight", "0", "--agent", "chatty.py", "--record", "a.gif"]
    done = subprocess.run([sys.executable, "-m", "rodeo_scripts.main", *words], capture_output=True, text=True)
    assert done.returncode == 0
    assert "thinking" not in done.stdout
    assert "thinking" in done.stderr
    with Image.open("a.gif") as gif:
        reds = (len(pixels_of(np.array(image.convert("RGB")), palette.ALARM)) for image in ImageSequence.Iterator(gif))
        assert next(reds) == 0
        assert any(count > 200 for count in reds)


def test_plain_pygame_draws_frames_and_a_window_names_the_cure(dummy_display, monkeypatch):
    first = frame()
    sprites.bull.cache_clear()
    for name in ("Window", "FRect", "Clock", "Event", "IS_CE"):
        monkeypatch.delattr(f"pygame.{name}")
    assert np.array_equal(frame(), first)
    with pytest.raises(InputError, match="pip install pygame-ce"):
        RodeoEnv(render_mode="human").reset()


def test_fonts_are_opened_as_the_oldest_pillow_asks(monkeypatch):
    opened = []
    monkeypatch.setattr(ImageFont, "truetype", lambda file, size: opened.append(type(file)))
    text._font.__wrapped__(12, False)
    assert opened == [str]


def test_a_name_in_chinese_has_its_own_glyphs():
    if with_fonts("牧")[0][1] is None:
        pytest.skip("needs a Chinese font")
    first, second = (label(name, 15, palette.GOLD).get_buffer().raw for name in ("牧.py", "场.py"))
    assert first != second  # two empty boxes would be alike
