"""Notice that a user's code calls our solver or our agents."""

import re

from rodeo_agents.common.registry import AGENTS

SOLVER_FUNCTIONS = ("solve", "cached_solution", "discounted_solution", "horizon_optimum")
OUR_PACKAGES = ("rodeo_env", "rodeo_agents")

# Patterns are used, since a notebook's cells or a file with one bad line cannot be parsed as Python.
IMPORT = re.compile(r"(?:\bfrom[ \t]+([\w.]+)[ \t]+)?\bimport[ \t]+(\([^()]*\)|[^\n;]*)")
IMPORTED_NAME = re.compile(r"([\w.*]+)(?:\s+as\s+(\w+))?")
DEFINITION = re.compile(r"^(?:def|class)[ \t]+(\w+)", re.MULTILINE)
CALL = re.compile(r"(?<![\w.])(?<!def )([\w.]+)\(")


def calls_ours(code: str) -> str | None:
    """List our solver and those of our agents that some source code calls, or imports under another name.

    Returns:
        The names, joined by commas, or None if there are none. Every function of the solver is listed as "solve".
    """
    code = re.sub(r"#.*", "", code).replace("\\\n", " ")
    origins = _origins(code)
    used_paths = [origin for name, origin in origins.items() if not origin.endswith(name)]
    for called in set(CALL.findall(code)):
        head, dot, rest = called.partition(".")
        unknown_origin = head if dot else origins.get("*", "") + f".{head}"
        used_paths.append(origins.get(head, unknown_origin) + dot + rest)

    labels = dict.fromkeys(SOLVER_FUNCTIONS, "solve")
    labels |= {entry.class_name: entry.class_name for entry in AGENTS.values()}
    used = set()
    for path in used_paths:
        names = path.split(".")
        if names[0] in OUR_PACKAGES and names[-1] in labels:
            used.add(labels[names[-1]])
    return ", ".join(sorted(used)) or None


def _origins(code: str) -> dict[str, str]:
    """Return the full dotted path of each name that the code imports. One that it defines has only its own name.

    The key "*" is there if the code imports every name of one of our modules.
    """
    origins = {}
    for module, listed in IMPORT.findall(code):
        for name, alias in IMPORTED_NAME.findall(listed):
            if name != "*" or module.startswith(OUR_PACKAGES):
                origins[alias or name] = f"{module}.{name}" if module else name
    return origins | {name: name for name in DEFINITION.findall(code)}
