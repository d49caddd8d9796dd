"""The envs' render modes. `drawing` holds the picture itself, and is loaded only when one is drawn."""

from rodeo_env.rendering.fonts import with_fonts
from rodeo_env.rendering.modes import METADATA, Renderer
