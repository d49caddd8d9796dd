"""Find the policy files that a student handed in, and those that the lecturer's command saves."""

from dataclasses import dataclass
from threading import Event

from rodeo_agents.grading.downloads import Submission
from rodeo_agents.grading.faults import MachineFault, error_message, is_machine_fault
from rodeo_agents.grading.listing import items_of
from rodeo_agents.grading.running import WORK, Command
from rodeo_agents.grading.searching import PolicyFiles, Search, why_no_policy_file
from rodeo_agents.grading.unpacking import SubmissionCopy
from rodeo_agents.user_code.calls_ours import calls_ours
from rodeo_agents.user_code.processes import ProcessTree
from rodeo_env.core import Game
from rodeo_env.utils import InputError

MAX_LEFT_OUT_LISTED = 3  # in the message of a run that failed


@dataclass
class Findings:
    """Everything that is known of one submission before it is scored.

    Attributes:
        handed_in: The policy files that the student handed in.
        saved_by_run: The policy files that the lecturer's command saved, or None if there is no command.
        printed: The command's output.
        calls_ours: The names of Rodeo's solver and agents that the student's code uses, if any.
    """

    handed_in: PolicyFiles
    saved_by_run: PolicyFiles | None = None
    printed: str = ""
    calls_ours: str | None = None


def examine(submission: Submission, game: Game, command: Command | None, stop: Event) -> Findings:
    """Read a submission's policy files and its code, and run the command in a copy of it if there is one.

    Errors are recorded in the result, and not raised, since one submission must not cost another its row. Nothing
    that happens in the copy affects the files that were handed in. Setting `stop` ends the command early.
    """
    search = Search(game)
    try:
        for upload in submission.uploads:
            search.add(items_of(upload.source, upload.name))
        handed_in = search.policy_files(why_no_policy_file(search.names))
    except Exception as error:
        handed_in = _failure_from(error)
    findings = Findings(handed_in, calls_ours=calls_ours("\n".join(search.code)))
    if not command:
        return findings
    try:
        findings.saved_by_run, findings.printed = _run(submission, game, command, stop)
    except OSError as error:  # those of a student's own files have been dealt with
        fault = MachineFault(f"the run could not be set up in the temporary folder: {error}")
        findings.saved_by_run = _failure_from(fault)
    except Exception as error:
        findings.saved_by_run = _failure_from(error)
    return findings


def _failure_from(error: Exception) -> PolicyFiles:
    """Return no policy, with an error's message and with whose fault it is."""
    return PolicyFiles(errors=[error_message(error)], is_machine_fault=is_machine_fault(error))


def _run(submission: Submission, game: Game, command: Command, stop: Event) -> tuple[PolicyFiles, str]:
    """Run the command in a copy of a submission, and return the policy files that it saved and its output."""
    with ProcessTree() as tree:
        folder = tree.scratch / WORK
        try:
            copy = SubmissionCopy(folder, submission.uploads, command.line)
        except InputError as error:
            raise InputError(f"the command was not run, since {error}") from None
        run_error, printed = command.run(tree, copy.working_folder, stop)
        if run_error:
            return PolicyFiles(errors=[run_error, *copy.left_out[:MAX_LEFT_OUT_LISTED]]), printed
        search = Search(game)
        search.add(items_of(folder, ""))
        return search.policy_files("the command saved no policy file"), printed
