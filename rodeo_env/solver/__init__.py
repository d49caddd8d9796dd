"""Best play: value iteration, backward induction and the hopeless states. The Bellman backup is `bellman.backup`."""

from rodeo_env.solver.bellman import mean_reply
from rodeo_env.solver.cached import (
    best_cost,
    cached_solution,
    discounted_solution,
    forget_optima,
    horizon_optimum,
    is_hopeless,
)
from rodeo_env.solver.export import (
    require_room_for_matrices,
    transition_matrices,
    write_drn,
    write_matrices,
    write_solution,
)
from rodeo_env.solver.hopeless import hopeless_states
from rodeo_env.solver.horizon import MAX_HORIZON, TIE, action_costs
from rodeo_env.solver.planes import Layout, best_move, build_layout, spread_reply
from rodeo_env.solver.solution import Solution
from rodeo_env.solver.sweeps import Sweeper
from rodeo_env.solver.value_iteration import Progress, solve
