"""Notice that a user's code calls our solver or our agents."""

import re

from rodeo_agents.common.registry import AGENTS

SOLVING = ("solve", "cached_solution", "discounted_solution", "horizon_optimum")


def calls_ours(code: str) -> str | None:
    """Name our solver and those of our agents that some code uses, and does not define for itself."""
    code = re.sub(r"#.*", "", code)
    names = [*SOLVING, *(entry.class_name for entry in AGENTS.values())] if "rodeo_" in code else []
    used = [name for name in names if re.search(rf"(?<!linalg\.)(?<!self\.)\b{name}(\(| as )", code)]
    ours = [name for name in used if f"rodeo_env.{name}" in code or not re.search(rf"(def|class) {name}\b", code)]
    return ", ".join(sorted({"solve" if name in SOLVING else name for name in ours})) or None
