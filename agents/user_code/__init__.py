"""A user's own agent: how it is named, how its code is run, and how it is built into a policy.

A command hands a `Job` to a `Supervisor`, which starts a process. In that process, `child.main` runs the user's file
and then the job's work, which scores or trains the file's policy.
"""

from rodeo_agents.user_code.agent import DEFAULT_STEPS, FORMS, UserAgent
from rodeo_agents.user_code.child import RESULT, Child, Job
from rodeo_agents.user_code.envs import Envs
from rodeo_agents.user_code.errors import REFUSAL, Failure, RunFailed
from rodeo_agents.user_code.inputs import DIGEST_LENGTH, digest, digest_of, lf_digests
from rodeo_agents.user_code.program import BUILDER_PARAMETERS, BoundPolicy, Program, Uncertainties
from rodeo_agents.user_code.sources import has_main_block
from rodeo_agents.user_code.supervisor import Supervisor, run_alone
