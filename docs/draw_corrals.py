"""Draw each built-in corral for corrals.md."""

from pathlib import Path

import gymnasium as gym
from PIL import Image

from rodeo_env import Corral
from rodeo_env.rendering.drawing import HEADER

if __name__ == "__main__":
    folder = Path(__file__).parent / "images" / "corrals"
    folder.mkdir(parents=True, exist_ok=True)
    for name in Corral.names():
        env = gym.make("Rodeo-v0", corral=name, render_mode="rgb_array")
        env.reset()
        picture = Image.fromarray(env.render()[HEADER - 8 :])
        picture.thumbnail((400, 400))
        picture.quantize(128, Image.Quantize.MAXCOVERAGE).save(folder / f"{name}.png", optimize=True)
