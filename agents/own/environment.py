"""The environment variables of the process in which a user's code runs."""

import os
from pathlib import Path

from rodeo_agents.own.child import Job

# Installing or removing a package would change what every other run is scored with.
NO_INSTALLS = {"PIP_DRY_RUN": "1", "PIP_NO_INDEX": "1", "UV_OFFLINE": "1", "UV_NO_CACHE": "1"}
NO_INSTALLS |= {"CONDA_DRY_RUN": "true", "MAMBA_DRY_RUN": "true"}
SETTINGS_FILES = {
    "PIP_CONFIG_FILE": "[uninstall]\nrequirement = packages-are-not-removed-here\n",  # it has no dry run, so it fails
    "APT_CONFIG": 'APT::Get::Simulate "true";\n',
}


def environment_for(job: Job, scratch: Path, is_watched: bool) -> dict[str, str]:
    """It writes the files that the variables name."""
    variables = os.environ | NO_INSTALLS | {"PYTHONHASHSEED": str(job.seed), "PYTHONUNBUFFERED": "1"}
    for name, text in SETTINGS_FILES.items():
        (scratch / name).write_text(text)
        variables[name] = str(scratch / name)
    variables["IPYTHONDIR"] = str(scratch / "ipython")  # with no history, and no start-up files of whoever runs it
    variables["MPLBACKEND"] = "agg"  # `plt.show()` must not wait for anyone
    if job.agent.is_notebook:
        del variables["MPLBACKEND"]  # the kernel draws inline
    if job.memory:
        variables["OMP_NUM_THREADS"] = "1"  # one run's threads must not take another's time
    if not is_watched:
        variables |= {"PYTHONIOENCODING": "utf-8:backslashreplace", "SDL_VIDEODRIVER": "dummy"}
    return variables
