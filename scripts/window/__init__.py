"""The windows of `rodeo watch` and `rodeo play`."""

import rodeo_env.rendering.drawing  # noqa: F401  (it sets pygame up, so it must be imported first)
