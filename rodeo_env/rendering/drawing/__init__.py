"""The picture of a game, drawn with pygame. Only a `Window` needs a display."""

import os

# pygame reads both as it starts. The first keeps standard output clean; the second lets SIGTERM through.
os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
os.environ.setdefault("SDL_NO_SIGNAL_HANDLERS", "1")
