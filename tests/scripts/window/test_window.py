"""Real windows on a virtual X server, driven by xdotool."""

import os
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager

import numpy as np
import pytest
from PIL import ImageGrab

from rodeo_env import Game, solve
from rodeo_env.rendering.drawing import palette
from rodeo_scripts.window.match import Match

from helpers import RODEO, wait_for

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not (shutil.which("Xvfb") and shutil.which("xdotool")), reason="needs Xvfb and xdotool"),
]
LETTERS = "wedcxzaq"
NUMPAD = ["KP_Up", "KP_Prior", "KP_Right", "KP_Next", "KP_Down", "KP_End", "KP_Left", "KP_Home"]


class Desktop:
    def __init__(self, display):
        self.display = display
        self.env = {name: value for name, value in os.environ.items() if not name.startswith("SDL")}
        self.env |= {"DISPLAY": display, "SDL_VIDEODRIVER": "x11"}

    def xdo(self, *arguments):
        command = ["xdotool", *map(str, arguments)]
        return subprocess.run(command, env=self.env, capture_output=True, text=True, timeout=60).stdout.strip()

    def windows(self, process):
        return self.xdo("search", "--onlyvisible", "--pid", process.pid).split()

    @contextmanager
    def start(self, command):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        with subprocess.Popen(command, env=self.env, text=True, **pipes) as process:
            try:
                yield process
            finally:
                process.kill()

    @contextmanager
    def rodeo(self, *arguments):
        with self.start([*RODEO, *arguments]) as process:
            [self.window] = wait_for(lambda: self.windows(process))
            self.expect("round")
            self.xdo("windowfocus", "--sync", self.window)
            yield process

    def title(self):
        return self.xdo("getwindowname", self.window)

    def expect(self, words):
        wait_for(lambda: words in self.title())

    def find(self, colour):
        """Return the screen pixels of a colour, as rows of x and y."""
        return np.argwhere((np.array(ImageGrab.grab(xdisplay=self.display)) == colour).all(axis=2))[:, ::-1]


@pytest.fixture(scope="module")
def desktop():
    command = ["Xvfb", "-displayfd", "1", "-screen", "0", "1366x768x24", "-nolisten", "tcp", "-noreset"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
        yield Desktop(f":{server.stdout.readline().strip()}")
        server.terminate()


def test_a_whole_game_by_letters_numpad_and_mouse(desktop):
    game = Game("small")
    solution = solve(game)
    match = Match(game, 2)
    with desktop.rodeo("play", "--corral", "small", "--seed", "2") as process:
        sand = wait_for(lambda: desktop.find(palette.SAND).tolist())
        corner = np.min(sand, axis=0)
        far_corner = np.max(sand, axis=0)
        desktop.xdo("key", "d", "w")  # east is blocked
        desktop.expect("round 1")
        desktop.xdo("key", "u")
        desktop.expect("round 0")
        while not match.ending:
            action = solution.action(*match.cells())
            match.play(action)
            if match.rounds % 3 == 1:
                desktop.xdo("key", LETTERS[action])
            elif match.rounds % 3 == 2:
                desktop.xdo("key", NUMPAD[action])
            else:
                x, y = corner + (np.array(match.cells()[1][::-1]) + 0.5) * (far_corner - corner) / 7
                desktop.xdo("mousemove", int(x), int(y), "click", 1)
            desktop.expect(match.ending or f"round {match.rounds}")
        wait_for(lambda: len(desktop.find(palette.GOLD)) > 1500)  # the closing card's frame
        desktop.xdo("key", "Escape")
        assert process.communicate(timeout=60) == ("", "")
        assert process.returncode == 0


def test_watching_can_be_paused_stepped_and_resized(desktop):
    with desktop.rodeo("watch", "--speed", "16") as process:
        desktop.expect("episode 2")
        desktop.xdo("key", "space", "n")
        desktop.expect("round 0, paused")
        desktop.xdo("key", "Right", "Right")
        desktop.expect("round 2, paused")
        desktop.xdo("windowsize", desktop.window, 340, 500)
        wait_for(lambda: len(sand := desktop.find(palette.SAND)) and np.ptp(sand[:, 0]) < 340)
        assert desktop.title().endswith("round 2, paused")
        desktop.xdo("key", "Escape")
        assert process.wait(timeout=60) == 0


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM], ids=lambda number: number.name)
def test_the_window_answers_while_solving_and_a_signal_ends_it_cleanly(desktop, number):
    with desktop.rodeo("play", "--corral", "classic-51", "--sight", "0") as process:  # a solve of minutes
        desktop.xdo("key", "q")
        desktop.expect("round 1")
        process.send_signal(number)
        assert process.communicate(timeout=60) == ("", "rodeo play: stopped\n")
        assert process.returncode == 128 + number


def test_two_envs_have_two_windows_and_closing_one_leaves_the_other(desktop):
    code = """
import gymnasium as gym, rodeo_env
first, second = (gym.make("RodeoSmall-v0", render_mode="human") for _ in range(2))
first.reset(), second.reset()
input("both\\n")
first.close()
second.step(0)
input("one\\n")
"""
    with desktop.start([sys.executable, "-c", code]) as process:
        assert process.stdout.readline() == "both\n"
        assert len(desktop.windows(process)) == 2
        print(file=process.stdin, flush=True)
        assert process.stdout.readline() == "one\n"
        assert len(desktop.windows(process)) == 1
        assert len(desktop.find(palette.SAND)) > 10_000
        process.terminate()
        assert process.wait(timeout=60) == -signal.SIGTERM


def test_a_large_corrals_window_fits_a_laptops_screen(desktop):
    with desktop.rodeo("watch", "--agent", "random", "random", "--corral", "classic-501"):
        sizes = dict(line.split("=") for line in desktop.xdo("getwindowgeometry", "--shell", desktop.window).split())
    assert int(sizes["WIDTH"]) <= 1366
    assert 600 < int(sizes["HEIGHT"]) < 700


@pytest.mark.parametrize("ending", ["pole.close()", "pygame.display.quit()"])
def test_the_window_comes_back_when_another_env_quits_pygame(desktop, ending):
    code = f"""
import gymnasium as gym, rodeo_env
ours, pole, next_pole = (gym.make(id, render_mode="human") for id in ("RodeoSmall-v0", "CartPole-v1", "CartPole-v1"))
ours.reset(), pole.reset()
import pygame
{ending}
next_pole.reset(), ours.step(0), next_pole.step(0)
input("both\\n")
ours.close(), next_pole.step(0), next_pole.close()
"""
    with desktop.start([sys.executable, "-c", code]) as process:
        assert process.stdout.readline() == "both\n"
        assert len(desktop.windows(process)) == 2
        assert len(desktop.find(palette.SAND)) > 10_000
        stdout, _ = process.communicate("\n", timeout=60)
        assert stdout == ""
        assert process.returncode == 0
