"""The game as objects: a corral and its parser, the states and their numbers. It has no Gymnasium and no solver."""

from rodeo_env.core.corral import Cell, Corral, CorralLike
from rodeo_env.core.corral_text import BULL, FLOOR, PEN, ROBOT, WALL, CorralError
from rodeo_env.core.distances import UNREACHABLE, bull_distances, robot_distances
from rodeo_env.core.game import Game, game_of, layers_of, members_of
from rodeo_env.core.transitions import action_rows, as_matrix, one_hot, successors, unfinished_states
