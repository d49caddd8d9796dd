"""Notice that a user's code calls our solver or our agents."""

import re

from rodeo_agents.common.registry import AGENTS

SOLVER_FUNCTIONS = ("solve", "cached_solution", "discounted_solution", "horizon_optimum")


def calls_ours(code: str) -> str | None:
    """List our solver and those of our agents that some source code uses, and does not define for itself.

    Returns:
        The names, joined by commas, or None if there are none. Every function of the solver is listed as "solve".
    """
    code = re.sub(r"#.*", "", code)
    if "rodeo_" not in code:
        return None
    agent_classes = [entry.class_name for entry in AGENTS.values()]
    used = set()
    for name in [*SOLVER_FUNCTIONS, *agent_classes]:
        if _is_called_or_aliased(name, code) and _refers_to_ours(name, code):
            used.add("solve" if name in SOLVER_FUNCTIONS else name)
    return ", ".join(sorted(used)) or None


def _is_called_or_aliased(name: str, code: str) -> bool:
    return bool(re.search(rf"(?<!linalg\.)(?<!self\.)\b{name}(\(| as )", code))


def _refers_to_ours(name: str, code: str) -> bool:
    is_redefined = re.search(rf"(def|class) {name}\b", code)
    return f"rodeo_env.{name}" in code or not is_redefined
