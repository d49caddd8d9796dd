"""The duel as a PettingZoo AEC environment."""

from typing import Any

import numpy as np
from gymnasium import spaces
from pettingzoo import AECEnv

from rodeo_env.core import Cell, CorralLike, Game
from rodeo_env.duel.position import DuelPosition
from rodeo_env.duel.solver import SIDES, duel_game
from rodeo_env.envs import make_observer
from rodeo_env.rendering import METADATA, Renderer
from rodeo_env.rules import OPTIONS, STAY
from rodeo_env.utils import action_number, flag, refuse_keywords, whole_number

KEYWORDS = ("corral", *OPTIONS, "free_bull", "max_cycles", "observation", "render_mode")


class DuelEnv(AECEnv):
    """The duel, in which `"robot"` and `"bull"` move in turn, robot first. The winner gets 1 and the loser −1.

    Both use the numbers of `Action`. An observation is a dict of `observation`, as in `RodeoEnv`, and
    `action_mask`, which is all zeros for the side that is not to move and once a side has won. Without
    `can_wait`, it is all ones for a side that can only stay.
    After `max_cycles` rounds the game is truncated, a draw.

    Args:
        corral: A built-in name, a file's path, a list of rows, a `Corral` or a whole `Game`.
        free_bull: A free bull picks any open move; a bound one, only among those that chance would draw from.
        max_cycles: The most rounds that a game lasts.
        observation: "cells", "index", "features" or "grid".
        render_mode: As for `RodeoEnv`.
        **options: The rules' keywords, as for `Game`. The duel is always lethal.

    Raises:
        InputError: A keyword is unknown or out of range.
    """

    metadata = METADATA | {"name": "rodeo_duel_v0", "is_parallelizable": False}

    def __init__(
        self,
        corral: "CorralLike | Game" = "classic",
        *,
        free_bull: bool = True,
        max_cycles: int = 200,
        observation: str = "cells",
        render_mode: str | None = None,
        **options: Any,
    ) -> None:
        super().__init__()
        refuse_keywords(options, KEYWORDS)
        if isinstance(corral, Game):
            options = corral.options | options
            corral = corral.corral
        self.game = duel_game(Game(corral, **options))
        self.max_cycles = whole_number("max_cycles", max_cycles, 1)
        self.render_mode = render_mode
        self._renderer = Renderer(render_mode, flag("free_bull", free_bull))
        self._observer = make_observer(self.game, observation)
        self._now = DuelPosition(self.game, free_bull, *self.game.start_cells)
        self.possible_agents = list(SIDES)
        self.action_spaces = {side: spaces.Discrete(self.game.n_actions) for side in SIDES}
        self.observation_spaces = {
            side: spaces.Dict(
                observation=make_observer(self.game, observation).space,
                action_mask=spaces.Box(0, 1, (self.game.n_actions,), np.int8),
            )
            for side in SIDES
        }

    @property
    def position(self) -> tuple[Cell, Cell]:
        """The bull's cell and the robot's."""
        return self.game.cell(self._now.bull), self.game.cell(self._now.robot)

    def observation_space(self, agent: str) -> spaces.Space[Any]:
        """Return the space of a side's observations.

        Args:
            agent: "robot" or "bull".

        Returns:
            A `Dict` of `observation` and `action_mask`.
        """
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> spaces.Space[Any]:
        """Return the space of a side's actions.

        Args:
            agent: "robot" or "bull".

        Returns:
            A `Discrete` of 8 actions, or 9 under `can_wait`.
        """
        return self.action_spaces[agent]

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> None:
        """Start a game, with the robot to move.

        Args:
            seed: Ignored, since the duel has no chance in it.
            options: `{"bull": cell, "robot": cell}` places either or both.

        Raises:
            InputError: No game can start from those cells.
        """
        # PettingZoo requires that unknown options be ignored.
        options = options or {}
        bull = options.get("bull", self.game.corral.bull)
        robot = options.get("robot", self.game.corral.robot)
        cells = self.game.locate_start(bull, robot)
        self._now = DuelPosition(self.game, self._now.free_bull, *cells)
        self.agents = list(SIDES)
        self.rewards = dict.fromkeys(SIDES, 0.0)
        self._cumulative_rewards = dict.fromkeys(SIDES, 0.0)
        self.terminations = dict.fromkeys(SIDES, False)
        self.truncations = dict.fromkeys(SIDES, False)
        self.infos: dict[str, dict[str, Any]] = {side: {} for side in SIDES}
        self._hand_over()

    def observe(self, agent: str) -> dict[str, Any]:
        """Return a side's observation of the present position.

        Args:
            agent: "robot" or "bull".

        Returns:
            A dict of `observation` and `action_mask`.
        """
        now = self._now
        moves = now.moves
        if moves == 1 << STAY and not self.game.can_wait:
            moves = 0  # the empty set's mask allows every action, and each of them is a stay
        is_to_move = agent == SIDES[now.turn] and now.winner is None
        mask = self.game.mask_table[moves] * np.int8(is_to_move)
        observation = self._observer.one(now.bull, now.robot)
        if isinstance(observation, int):
            observation = np.int64(observation)  # PettingZoo requires a dtype
        return {"observation": observation, "action_mask": mask}

    def step(self, action: Any) -> None:
        """Move the side whose turn it is.

        Args:
            action: An `Action` or its number, or None once the game is over. A blocked one becomes an open one.

        Raises:
            InputError: It is no action of this game.
        """
        side = self.agent_selection
        if self.terminations[side] or self.truncations[side]:
            self._was_dead_step(action)
            return
        action = action_number(action, self.game.n_actions)
        now = self._now.after(action)
        self._now = now
        if now.winner:
            self.rewards = {side: 1.0 if side == now.winner else -1.0 for side in SIDES}
            self.terminations = dict.fromkeys(SIDES, True)
            self._accumulate_rewards()
        elif now.rounds >= self.max_cycles:
            self.truncations = dict.fromkeys(SIDES, True)
        self._hand_over()

    def render(self) -> Any:
        """Draw the position.

        Returns:
            An image under "rgb_array", text under "ansi", and otherwise None.
        """
        return self._renderer.render(self.game, *self.position, self._now.rounds)

    def close(self) -> None:
        """Close the window, if there is one."""
        self._renderer.close()

    def _hand_over(self) -> None:
        """Give the turn to the side that is to move, and redraw the window if there is one."""
        self.agent_selection = SIDES[self._now.turn]
        if self.render_mode == "human":
            self.render()
