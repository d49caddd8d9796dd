"""Draw each built-in corral for corrals.md."""

from pathlib import Path

import gymnasium as gym
from PIL import Image

from rodeo_env import Corral
from rodeo_env.rendering.drawing import HEADER

FOLDER = Path(__file__).parent / "images" / "corrals"


def draw(name: str) -> None:
    """Save a small picture of a built-in corral at its start, without the header that a frame has."""
    env = gym.make("Rodeo-v0", corral=name, render_mode="rgb_array")
    env.reset()
    frame = env.render()
    picture = Image.fromarray(frame[HEADER - 8 :])
    picture.thumbnail((400, 400))
    picture = picture.quantize(128, Image.Quantize.MAXCOVERAGE)
    picture.save(FOLDER / f"{name}.png", optimize=True)


if __name__ == "__main__":
    FOLDER.mkdir(parents=True, exist_ok=True)
    for name in Corral.names():
        draw(name)
