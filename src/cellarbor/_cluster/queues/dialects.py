"""What each kind of queue is asked, and how its answers read."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum, auto

_NEVER = r"(?!)"


class Phase(Enum):
    LIVE = auto()
    STUCK = auto()
    """Still in the queue, but it will not start unless somebody steps in."""
    ENDED = auto()


@dataclass(frozen=True)
class Listed:
    phase: Phase
    state: str
    """In the queue's own words."""
    name: str | None = None


@dataclass(frozen=True)
class Dialect:
    job_class: str
    """dask-jobqueue's class that writes the directives."""
    submit: str
    cancel: str
    listing: tuple[str, ...]
    """Lists the user's jobs; those that ended lately too, where the queue can."""
    accepted: str
    """Finds the job's number in the answer to a submission, whatever a site prints around it."""
    row: str
    """Finds a job in the listing, with the groups `number`, `state` and, if it can, `name`."""
    try_later: str
    """Matches a refusal that is not about the job: a limit on their number, or a busy server."""
    time_directive: str = _NEVER
    ended: str = _NEVER
    stuck: str = _NEVER
    no_jobs: str = _NEVER
    """Matches the complaint of a listing that fails only because it is empty."""
    explain: tuple[str, ...] = ()
    """Given a stuck job's number, prints why."""
    unwanted_variables: tuple[str, ...] = ()
    """Starts of the names of variables that would filter a listing or change a request."""
    overriding_variables: Mapping[str, str] = field(default_factory=dict)
    """By key of cluster.yaml, the variable that would win over it."""
    state_names: Mapping[str, str] = field(default_factory=dict)

    def job_number(self, answer: str) -> str | None:
        found = re.findall(self.accepted, answer, re.MULTILINE)
        # A site's wrapper may ask for the terse answer, which is the number alone.
        found = found or re.findall(r"^(\d+)(?:;\S+)?\s*\Z", answer, re.MULTILINE)
        return found[-1] if found else None

    def jobs_in(self, listing: str) -> dict[str, Listed]:
        rows = re.finditer(self.row, listing, re.MULTILINE)
        return {row["number"]: self._listed(row.groupdict("")) for row in rows}

    def _listed(self, row: Mapping[str, str]) -> Listed:
        state, reason = self.state_names.get(row["state"], row["state"]), row.get("reason")
        state += f" ({reason})" if reason and reason not in ("None", "undefined") else ""
        phase = Phase.STUCK if re.match(self.stuck, state) else Phase.LIVE
        phase = Phase.ENDED if re.match(self.ended, state) else phase
        return Listed(phase, state, row.get("name") or None)


DIALECTS = {
    "slurm": Dialect(
        "SLURMJob",
        "sbatch",
        "scancel",
        # Without --all, the jobs of a hidden partition are left out.
        ("squeue", "-h", "--all", "--states=all", "-u", "{user}", "-o", "%i|%T|%r|%j"),
        accepted=r"Submitted batch job (\d+)",
        row=r"^(?P<number>\d+)\|(?P<state>\w+)\|(?P<reason>[^|\n]*)\|(?P<name>.*)$",
        try_later=r"MaxSubmit|GrpSubmit|Socket timed out|Unable to contact|temporarily",
        time_directive=r"^#SBATCH +(-t|--time[= ]).*",
        ended=r"BOOT_FAIL|CANCELLED|COMPLETED|DEADLINE|FAILED|NODE_FAIL|OUT_OF_MEMORY|PREEMPTED"
        r"|TIMEOUT",
        stuck=r"PENDING \((PartitionTimeLimit|BadConstraints|DependencyNeverSatisfied"
        r"|\w+PerJob(Limit)?\)|.*requeued held)",
        # The first three hold a submitted driver's own allocation.
        unwanted_variables=(
            *("SLURM_MEM_", "SLURM_CPU", "SLURM_TRES_", "SQUEUE_", "SCANCEL_"),
            *("SBATCH_WAIT", "SBATCH_ARRAY_INX", "SBATCH_JOB_NAME", "SBATCH_MEM_PER_"),
        ),
        overriding_variables={
            "walltime": "SBATCH_TIMELIMIT",
            "queue": "SBATCH_PARTITION",
            "account": "SBATCH_ACCOUNT",
        },
    ),
    "pbs": Dialect(
        "PBSJob",
        "qsub",
        "qdel",
        ("qstat", "-u", "{user}"),
        accepted=r"^(\d+)\.[A-Za-z][\w.-]*[ \t]*$",
        # The name is cut short here, so it cannot tell one run's jobs from another's.
        row=r"^(?P<number>\d+)\S* .* (?P<state>[A-Z]) +\S+ *$",
        try_later=r"would exceed|Maximum number of jobs|cannot connect to server",
        time_directive=r"^#PBS .*walltime=.*",
        ended=r"[CF]$",
    ),
    "sge": Dialect(
        "SGEJob",
        "qsub",
        "qdel",
        ("qstat", "-r", "-u", "{user}"),
        accepted=r"Your job (\d+) ",
        row=r"^ *(?P<number>\d+) +\d+\.\d+ +\S+ +\S+ +(?P<state>[A-Za-z]+) .*"
        r"(\n +Full jobname: +(?P<name>\S+))?",
        try_later=r"jobs are allowed per (user|cluster)|unable to (send message|contact)"
        r"|failed receiving gdi",
        time_directive=r"^#\$ .*h_rt=.*",
        stuck=r"E",
        explain=("qstat", "-j"),
    ),
    "lsf": Dialect(
        "LSFJob",
        "bsub",
        "bkill",
        ("bjobs", "-a", "-noheader", "-o", "jobid stat job_name"),
        accepted=r"Job <(\d+)> is submitted",
        row=r"^(?P<number>\d+) +(?P<state>[A-Z]+)\b *(?P<name>\S*)",
        try_later=r"Pending job threshold|LSF is down|not responding",
        time_directive=r"^#BSUB +-W .*",
        ended=r"DONE|EXIT",
        no_jobs=r"No (unfinished )?job found|Job <\S+> is not found",
    ),
    "htcondor": Dialect(
        "HTCondorJob",
        "condor_submit",
        "condor_rm",
        ("condor_q", "{user}", "-af", "ClusterId", "JobStatus", "JobBatchName", "HoldReason"),
        accepted=r"submitted to cluster (\d+)",
        row=r"^(?P<number>\d+) (?P<state>\d)\b *(?P<name>\S*) *(?P<reason>.*)$",
        try_later=r"MAX_JOBS_(PER_OWNER|SUBMITTED)|Failed to connect to",
        ended=r"completed",
        stuck=r"held",
        state_names={"1": "idle", "2": "running", "3": "removed", "4": "completed", "5": "held"},
    ),
}
