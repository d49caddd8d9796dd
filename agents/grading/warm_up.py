"""Importing this loads the kernels that scoring needs, so that processes which are forked afterwards have them."""

import numpy as np

from rodeo_agents.own import Built
from rodeo_agents.scoring import score_policy
from rodeo_env import RodeoEnv, simulate
from rodeo_env.envs import KINDS

for _kind in KINDS:
    _env = RodeoEnv("classic-5", observation=_kind)
    for _policy in (lambda _: 0, lambda _: np.full(8, 1 / 8)):
        _score = score_policy(Built(_policy, _env), None, 20)
        _score.lost_rounds()
        _score.figures()
        simulate(_env, _policy, 2, limit=20)
