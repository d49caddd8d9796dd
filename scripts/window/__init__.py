"""The windows of `rodeo watch` and `rodeo play`."""

import rodeo_env.rendering.drawing
