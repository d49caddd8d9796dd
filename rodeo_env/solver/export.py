"""The game and its solution in forms that other tools read."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from rodeo_env.core import Game, action_rows, game_of, unfinished_states
from rodeo_env.rules import REWARDS, outcomes
from rodeo_env.solver.solution import Solution
from rodeo_env.utils import atomic_file, require_memory, user_path

if TYPE_CHECKING:
    from scipy.sparse import csr_matrix

BYTES_PER_STATE = 900  # for the transition matrices
FORMAT = 2  # of a solution's file; format 1 is the same, but has no `temper`


def require_room_for_matrices(game: Game) -> None:
    """Raise `TooLargeError` if the game's transition matrices need more memory than is free."""
    require_memory(BYTES_PER_STATE * game.n_states, f"A matrix over {game.n_states:,} states")


def transition_matrices(game: Any) -> tuple[list["csr_matrix"], np.ndarray]:
    """Return `P` as a square matrix for each action, and the expected rewards by state and action.

    A finished state leads to itself and pays nothing. Under `lethal` the last state is the crush.

    Args:
        game: A `Game`, a `Corral`, or an env whose wrappers leave its game as it is.

    Returns:
        A `csr_matrix` for each action, and an array of states by actions: the pair that pymdptoolbox takes.

    Raises:
        InputError: `game` is none of those.
        TooLargeError: The matrices need more memory than is free.
    """
    from scipy import sparse  # late, since it takes longer to load than most games take to solve

    game = game_of(game)
    require_room_for_matrices(game)
    size = game.n_states + game.lethal
    states = np.arange(size)
    playing = unfinished_states(game)
    self_loops = sparse.diags_array(game.is_finished(states).astype(float))
    # Multiplying by this moves the row of each unfinished state to its place among all the states.
    positions = (playing, np.arange(len(playing)))
    scatter = sparse.csr_array((np.ones(len(playing)), positions), (size, len(playing)))
    arrival_rewards = REWARDS[outcomes(game.rules, *game.split(states))]

    matrices = []
    rewards = np.zeros((size, game.n_actions))
    for action in range(game.n_actions):
        rows = action_rows(game, playing, action)[:, :size]
        rewards[playing, action] = rows @ arrival_rewards
        # Not a `csr_array`, which pymdptoolbox cannot use.
        matrix = sparse.csr_matrix(scatter @ rows + self_loops)
        matrices.append(matrix.sorted_indices())
    return matrices, rewards


def write_drn(game: Game, path: str | os.PathLike[str]) -> None:
    """Write the game in Storm's explicit format, with our state numbers. T* is `Rmin=? [F "penned"]`.

    Blocked actions are left out, since each only repeats an open move.
    """
    matrices, _ = transition_matrices(game)
    size = game.n_states + game.lethal
    is_finished = game.is_finished(np.arange(size))
    bulls, robots = game.split(np.arange(size))
    is_offered = game.action_masks(bulls, robots).astype(bool)
    is_offered[is_finished] = np.arange(game.n_actions) == 0  # a finished state needs only one action
    start = game.start
    # A memoryview gives plain Python numbers, and far more quickly than an array.
    rows = [(matrix.indptr.data, matrix.indices.data, matrix.data.data) for matrix in matrices]
    header = (
        f"@type: MDP\n@parameters\n\n@reward_models\nrounds\n@nr_states\n{size}\n"
        f"@nr_choices\n{is_offered.sum()}\n@model\n"
    )
    with atomic_file(user_path(path)) as file:
        file.write(header.encode())
        for state in range(size):
            if is_finished[state]:
                cost = 0
                label = " crushed" if state == game.n_states else " penned"
            else:
                cost = 1
                label = " init" if state == start else ""
            lines = [f"state {state} [{cost}]{label}\n"]
            for action in is_offered[state].nonzero()[0].tolist():
                row_starts, targets, chances = rows[action]
                lines.append(f"\taction {action} [0]\n")
                for entry in range(row_starts[state], row_starts[state + 1]):
                    lines.append(f"\t\t{targets[entry]} : {chances[entry]}\n")
            file.write("".join(lines).encode())


def write_matrices(game: Game, folder: Path) -> None:
    """Write each action's transition matrix to `transitions-N.npz` in a folder, and the rewards to `rewards.npy`."""
    from scipy import sparse

    matrices, rewards = transition_matrices(game)
    for action, matrix in enumerate(matrices):
        with atomic_file(folder / f"transitions-{action}.npz") as file:
            sparse.save_npz(file, matrix)
    with atomic_file(folder / "rewards.npy") as file:
        np.save(file, rewards)


def write_solution(solution: Solution, path: str | os.PathLike[str]) -> None:
    """Write a solution's values, policy and settings, and its game's keywords, to a compressed `.npz` file."""
    game = solution.game
    with atomic_file(user_path(path)) as file:
        np.savez_compressed(
            file,
            format=FORMAT,
            values=solution.values,
            policy=solution.policy,
            t_star=solution.t_star,
            bounds=solution.bounds,
            start=game.start,
            cells=game.coordinates,
            tolerance=solution.tolerance,
            discount=solution.discount,
            horizon=np.inf if solution.horizon is None else solution.horizon,
            **game.keywords,
        )
