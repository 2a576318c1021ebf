"""This process's place among those that share one run."""

import os


def launched_rank() -> int | None:
    """The rank that torchrun, srun or varicast gave this process; None for a process alone."""
    if "RANK" in os.environ and "LOCAL_RANK" in os.environ:
        return int(os.environ["RANK"])
    if int(os.environ.get("SLURM_STEP_NUM_TASKS", 1)) > 1:
        return int(os.environ["SLURM_PROCID"])
    return None


def is_leader() -> bool:
    """Whether this process is the one that writes and reports."""
    return not launched_rank()
