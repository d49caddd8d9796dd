"""The environment variables of the process in which a user's code runs."""

import os
from pathlib import Path

# Installing or removing a package would change what every other run is scored with.
NO_INSTALLS = {
    "PIP_DRY_RUN": "1",
    "PIP_NO_INDEX": "1",
    "UV_OFFLINE": "1",
    "UV_NO_CACHE": "1",
    "CONDA_DRY_RUN": "true",
    "MAMBA_DRY_RUN": "true",
}
# The settings that need a file: the variable that names each file, and the file's text.
SETTINGS_FILES = {
    "PIP_CONFIG_FILE": "[uninstall]\nrequirement = packages-are-not-removed-here\n",  # it has no dry run, so it fails
    "APT_CONFIG": 'APT::Get::Simulate "true";\n',
}


def environment_for(scratch: Path) -> dict[str, str]:
    """Return the variables for a run, and write the files that they name into its scratch folder."""
    variables = os.environ | NO_INSTALLS
    for name, text in SETTINGS_FILES.items():
        settings_file = scratch / name
        settings_file.write_text(text)
        variables[name] = str(settings_file)
    variables["PYTHONUNBUFFERED"] = "1"
    variables["IPYTHONDIR"] = str(scratch / "ipython")  # with no history, and no start-up files of whoever runs it
    variables["MPLBACKEND"] = "agg"  # `plt.show()` must not wait for anyone
    return variables
