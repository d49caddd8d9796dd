"""The Gymnasium environment."""

from typing import Any

import gymnasium as gym
import numpy as np

from rodeo_env import rules as r
from rodeo_env.core import Cell, CorralLike, Game
from rodeo_env.envs.hooks import Hooks, Round, clock, seed_for_new_env
from rodeo_env.envs.observations import make_observer
from rodeo_env.envs.starts import Starts
from rodeo_env.envs.toy_text import TransitionTable
from rodeo_env.rendering import METADATA, Renderer
from rodeo_env.rules import OPTIONS
from rodeo_env.utils import action_number, refuse_keywords, require_memory
from rodeo_env.utils.jit import compiled_with_gil

KEYWORDS = ("corral", *OPTIONS, "random_start", "observation", "render_mode")


class RodeoEnv(Hooks, gym.Env[Any, Any]):
    """A robot lures a randomly moving bull into a pen, by being chased.

    Each round the robot moves, and then the bull: at random, or towards a robot that it can see.

    ## Action Space
    `Discrete(8)`: N, NE, E, SE, S, SW, W, NW, and a ninth, WAIT, with `can_wait`. A blocked action
    turns clockwise to the first open direction; with `can_wait` it is a wait.

    ## Observation Space
    - `"cells"`: `MultiDiscrete`; bull row, bull column, robot row, robot column.
    - `"index"`: `Discrete`; the state's number, as in `Game.encode`.
    - `"features"`: a flat `Box` for an MLP.
    - `"grid"`: a `Box` of four planes, channels first: walls, pens, bull, robot.

    ## Starting State
    The corral's `B` and `C` or, with `random_start`, any unfinished state that is not hopeless.
    `reset(options={"bull": cell, "robot": cell})` places either or both.

    ## Rewards
    −1 a round. Under `lethal`, the round of a crush pays −1,001.

    ## Episode End
    It terminates when the bull is penned or the robot is crushed. `gym.make` adds a time limit.
    A step after termination changes nothing and pays nothing.

    ## Information
    `action_mask`, `blocked`, `is_success` and `crushed`. After a reset the last three are False.

    ## Arguments
    - `corral`: a built-in name, a file's path, a list of rows or a `Corral`.
    - `sight`: how many rows and columns the bull can see.
    - `can_wait`: the robot may stay where it is.
    - `cut_corners`: the robot may pass a wall's corner diagonally.
    - `lethal`: a bull next to the robot crushes it.
    - `temper`: the chance, each round, that a bull which sees the robot charges.
    - `random_start`, `observation`: see above.
    - `render_mode`: `"human"`, `"rgb_array"` or `"ansi"`.
    """

    metadata = METADATA

    def __init__(
        self,
        corral: CorralLike = "classic",
        *,
        random_start: bool = False,
        observation: str = "cells",
        render_mode: str | None = None,
        **options: Any,
    ) -> None:
        refuse_keywords(options, KEYWORDS)
        self.render_mode = render_mode
        self._renderer = Renderer(render_mode)
        self._set_game(Game(corral, **options), observation, random_start)
        self.observation_space = self.observer.space
        self.action_space = gym.spaces.Discrete(self.game.n_actions)
        self._cells: tuple[int, int] | None = None  # the bull's cell number and the robot's
        self.rounds = 0
        self._logs = {}
        self.on_step = Hooks.on_step
        self.luck = None
        seed = seed_for_new_env()
        if seed is not None:
            self.np_random = np.random.default_rng(seed)
            self.action_space.seed(seed_for_new_env())

    def _set_game(self, game: Game, observation: str, random_start: bool) -> None:
        self.observer = make_observer(game, observation)
        self.starts = Starts(game, random_start)
        self.game = game

    @property
    def position(self) -> tuple[Cell, Cell]:
        """The bull's cell and the robot's."""
        bull, robot = self._current_cells()
        return self.game.cell(bull), self.game.cell(robot)

    @property
    def state(self) -> int:
        """The present state's number."""
        return r.state_number(self.game.n_cells, *self._current_cells())

    @property
    def P(self) -> TransitionTable:
        """The model, by state number: `P[state][action]` lists `(probability, next_state, reward, terminated)`."""
        return TransitionTable(self.game, self.observer.kind)

    @property
    def initial_state_distrib(self) -> np.ndarray:
        """The probability of starting in each state."""
        require_memory(8 * len(self.P), "initial_state_distrib")
        probabilities = np.zeros(len(self.P))
        probabilities[self.starts.states] = 1 / len(self.starts.states)
        return probabilities

    def action_masks(self) -> np.ndarray:
        """Return which actions are not blocked, as `MaskablePPO` asks. If every one is blocked, all are allowed."""
        return self._mask().astype(bool)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        """Begin an episode.

        Args:
            seed: The seed for the bull, and for any random start.
            options: `bull` and `robot` place either or both, as `(row, column)`.

        Returns:
            The observation and the info.

        Raises:
            ValueError: An option is unknown, or is no position that an episode may start from.
        """
        if self.pin:
            _, states = self.pin(options)
        else:
            states = self.starts.choose(options)
        super().reset(seed=seed)
        return self._begin(states)

    def _begin(self, states: np.ndarray) -> tuple[Any, dict[str, Any]]:
        """Begin an episode at a state drawn uniformly from `states`, and return the observation and the info."""
        index = int(self.np_random.random() * len(states)) if len(states) > 1 else 0
        self._cells = r.state_cells(self.game.n_cells, states.item(index))
        self.rounds = 0
        self.reset_at = clock()
        for [log] in self._logs.values():
            log.append(None)
        if self.render_mode == "human":
            self.render()
        # The same keys as a step's, since recorders such as Minari's stack an episode's infos.
        info = {"action_mask": self._mask(), "blocked": False, "is_success": False, "crushed": False}
        return self.observer.one(*self._cells), info

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        """Play one round: the robot's move, and then the bull's.

        Args:
            action: An `Action`, or its number.

        Returns:
            The observation, the reward, `terminated`, `truncated` and the info.

        Raises:
            ValueError: It is no action of this game.
        """
        game = self.game
        # A plain int in range skips `action_number`, whose three calls would be a tenth of a step's time.
        if type(action) is not int or not 0 <= action < game.n_actions:
            action = action_number(action, game.n_actions)
        if self.on_step:
            self.on_step(1, self.reset_at)

        old_bull, old_robot = self._cells or self._current_cells()
        if self.luck:
            draw = self.luck(old_bull, old_robot, action)
        else:
            generator = self._np_random or self.np_random
            draw = generator.random()
        bull, robot, reward, result, blocked, moves = _step(old_bull, old_robot, action, draw, *game.rules)

        if self._logs:
            for [log] in self._logs.values():
                log.append(Round(old_bull, old_robot, action, robot, bull, result))
        self._cells = (bull, robot)
        if reward < 0:  # a step after the end pays nothing, and is no round
            self.rounds += 1
        if self.render_mode == "human":
            self.render()
        info = {
            "action_mask": game.mask_table[moves].copy(),
            "blocked": blocked,
            "is_success": result == r.PENNED,
            "crushed": result == r.CRUSHED,
        }
        return self.observer.one(bull, robot), reward, result != r.PLAYING, False, info

    def render(self) -> Any:
        """Return a picture under `"rgb_array"` and text under `"ansi"`. Under `"human"`, draw in the window."""
        return self._renderer.render(self.game, *self.position, self.rounds)

    def close(self) -> None:
        """Close the window, if there is one."""
        self._renderer.close()

    def positions(self) -> list[tuple[Game, int]]:
        """Return the game and the state number, as a list of one."""
        return [(self.game, self.state)]

    def stand(self, game: Game, bull: int, robot: int, rounds: int) -> None:
        """Take on the game, cells and round count of one of a vector env's sub-envs, to answer calls in its place."""
        if game is not self.game:
            self._set_game(game, self.observer.kind, self.starts.random)
        self._cells = (bull, robot)
        self.rounds = rounds
        self.reset_at = clock()

    def _current_cells(self) -> tuple[int, int]:
        """Return the bull's cell number and the robot's, and note that they were read. It needs a reset first."""
        self.note_read()
        if self._cells is None:
            raise gym.error.ResetNeeded("call reset() first")
        return self._cells

    def _mask(self) -> np.ndarray:
        bull, robot = self._current_cells()
        moves = r.robot_moves(self.game.rules, bull, robot)
        return self.game.mask_table[moves].copy()


@compiled_with_gil
def _step(bull: int, robot: int, action: int, draw: float, *fields: Any) -> tuple[int, int, float, int, bool, int]:
    """Play one round under the `Rules` with these fields, unless the game is over.

    Returns:
        The bull's cell, the robot's, the reward, the outcome, whether the action was blocked, and the open moves.
    """
    rules = r.Rules(*fields)  # a named tuple is slow to pass from Python
    reward = 0.0
    blocked = False
    if r.outcome(rules, bull, robot) == r.PLAYING:
        blocked = r.is_blocked(rules, bull, robot, action)
        bull, robot = r.play_round(rules, bull, robot, action, draw)
        reward = r.reward(r.outcome(rules, bull, robot))
    return bull, robot, reward, r.outcome(rules, bull, robot), blocked, r.robot_moves(rules, bull, robot)
