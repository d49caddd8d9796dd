"""The game and its solution in forms that other tools read."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from rodeo_env.core import Game, action_rows, game_of, unfinished_states
from rodeo_env.rules import REWARDS, outcomes
from rodeo_env.solver.solution import Solution
from rodeo_env.utils import atomic_file, require_memory

if TYPE_CHECKING:
    from scipy.sparse import csr_matrix

BYTES_PER_STATE = 900
FORMAT = 2  # format 1 is the same, but has no `temper`


def require_room_for_matrices(game: Game) -> None:
    require_memory(BYTES_PER_STATE * game.n_states, f"A matrix over {game.n_states:,} states")


def transition_matrices(game: Any) -> tuple[list["csr_matrix"], np.ndarray]:
    """`P` as a square matrix for each action, and the expected rewards by state and action.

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
    size, playing = game.n_states + game.lethal, unfinished_states(game)
    stays = sparse.diags_array(game.is_finished(np.arange(size)).astype(float))
    place = sparse.csr_array((np.ones(len(playing)), (playing, np.arange(len(playing)))), (size, len(playing)))
    matrices, rewards = [], np.zeros((size, game.n_actions))
    pays = REWARDS[outcomes(game.rules, *game.split(np.arange(size)))]
    for action in range(game.n_actions):
        rows = action_rows(game, playing, action)[:, :size]
        rewards[playing, action] = rows @ pays
        # Not a `csr_array`, which pymdptoolbox cannot use.
        matrices.append(sparse.csr_matrix(place @ rows + stays).sorted_indices())
    return matrices, rewards


def write_drn(game: Game, path: str | os.PathLike[str]) -> None:
    """Storm's explicit format, with our state numbers. T* is `Rmin=? [F "penned"]`.

    Blocked actions are left out, since each only repeats an open move.
    """
    matrices, _ = transition_matrices(game)
    size = game.n_states + game.lethal
    finished = game.is_finished(np.arange(size))
    bulls, robots = game.split(np.arange(size))
    offered = game.action_masks(bulls, robots).astype(bool)
    offered[finished] = np.arange(game.n_actions) == 0
    start = game.start
    # A memoryview gives plain Python numbers, and far more quickly than an array.
    rows = [(matrix.indptr.data, matrix.indices.data, matrix.data.data) for matrix in matrices]
    with atomic_file(Path(path)) as file:
        file.write(
            f"@type: MDP\n@parameters\n\n@reward_models\nrounds\n@nr_states\n{size}\n"
            f"@nr_choices\n{offered.sum()}\n@model\n".encode()
        )
        for state in range(size):
            label = " init" if state == start else ""
            if finished[state]:
                label = " crushed" if state == game.n_states else " penned"
            lines = [f"state {state} [{0 if finished[state] else 1}]{label}\n"]
            for action in offered[state].nonzero()[0].tolist():
                starts, targets, chances = rows[action]
                lines.append(f"\taction {action} [0]\n")
                lines += [f"\t\t{targets[at]} : {chances[at]}\n" for at in range(starts[state], starts[state + 1])]
            file.write("".join(lines).encode())


def write_matrices(game: Game, folder: Path) -> None:
    from scipy import sparse

    matrices, rewards = transition_matrices(game)
    for action, matrix in enumerate(matrices):
        with atomic_file(folder / f"transitions-{action}.npz") as file:
            sparse.save_npz(file, matrix)
    with atomic_file(folder / "rewards.npy") as file:
        np.save(file, rewards)


def write_solution(solution: Solution, path: str | os.PathLike[str]) -> None:
    game = solution.game
    with atomic_file(Path(path)) as file:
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
