"""The picture of a game, drawn with pygame. Only a `Window` needs a display."""

import os

# pygame reads both as it starts. The first keeps standard output clean; the second lets SIGTERM through.
os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
os.environ.setdefault("SDL_NO_SIGNAL_HANDLERS", "1")

from rodeo_env.rendering.drawing.installation import require_pygame

require_pygame("Surface", "drawing needs pygame-ce, whose files are missing, as they are after `pip uninstall pygame`")

# ruff: noqa: E402
from rodeo_env.rendering.drawing.board import Board, Overlay
from rodeo_env.rendering.drawing.gif import FIRST_PAUSE, LAST_PAUSE, MOST_FRAMES, as_gif
from rodeo_env.rendering.drawing.panel import HEADER, Panel, Readout, natural_size
from rodeo_env.rendering.drawing.scene import Scene, in_motion
from rodeo_env.rendering.drawing.text import label, put
from rodeo_env.rendering.drawing.viewer import Viewer
from rodeo_env.rendering.drawing.window import Window, has_display
