"""Plumbing that knows nothing of the game: checks and errors, files, memory, and text.

`jit` and `pcg64` are imported by their own names, since they load numba.
"""

from rodeo_env.utils.checks import action_number, flag, number_between, one_of, refuse_keywords, whole_number
from rodeo_env.utils.console import ASCII_FALLBACK, print_safely
from rodeo_env.utils.errors import (
    CriticError,
    InputError,
    MissingExtraError,
    NotExactError,
    PrecisionError,
    TooLargeError,
)
from rodeo_env.utils.files import (
    atomic_file,
    claimed_folder,
    is_partial,
    require_empty_folder,
    user_path,
    write_atomically,
)
from rodeo_env.utils.installed import is_installed, is_users
from rodeo_env.utils.memory import available_memory, limit_memory, require_memory
from rodeo_env.utils.objects import is_instance_of, is_tensor, is_torch_module, signature_of
from rodeo_env.utils.status import status_line
from rodeo_env.utils.text import UNKNOWN, csv_text, html_image, html_table, percent, printable, rounds, to_json
from rodeo_env.utils.threads import Crew
