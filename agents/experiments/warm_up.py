"""Importing this loads the kernels that scoring needs, so that processes which are forked afterwards have them."""

import numpy as np

from rodeo_agents.experiments.scoring import score_policy
from rodeo_env.core import Game

_game = Game("classic-5")
for _policy in (lambda cells: 0, lambda cells: np.full(8, 1 / 8)):
    _score = score_policy(_game, _game, _policy, 20)
    _score.lost_rounds()
    _score.figures()
