"""Run an ensemble's members: side by side, unless they have finished, and within the time limit."""

import time
from collections.abc import Callable
from dataclasses import replace

from varicast.config.job import Job
from varicast.errors import UserError
from varicast.evaluation.members import MemberRun, Members
from varicast.runs.folder import Record
from varicast.sweeps.monitor import Monitor
from varicast.sweeps.planned import Planned
from varicast.sweeps.pool import Pool, run_in_worker
from varicast.sweeps.task import Command
from varicast.sweeps.worker import Worker

Execute = Callable[[Job, Command], Record | None]

# The rest of `time_limit` is for starting up, and for combining the members.
_MEMBERS_SHARE = 0.8


def run_members(ensemble: Planned, current: Command, execute: Execute) -> Members:
    """Train the members. The time limit stops none until one has finished, so there is a result."""
    started, settings = time.monotonic(), ensemble.job.settings
    plans = [planned for _, planned in ensemble.members]
    monitor = Monitor(plans, show=current.show)
    for planned in plans:
        monitor.report(planned, planned.folder().finished(need_weights=True))

    def is_late() -> bool:
        limit, taken = settings.time_limit, time.monotonic() - started
        has_one = any(record["status"] == "ok" for record in monitor.records)
        return limit is not None and taken > _MEMBERS_SHARE * limit and has_one

    def send(worker: Worker, member: Planned, shares_device: bool) -> None:
        worker.send(run_in_worker, execute, (member.job,), shares_device)

    pending = monitor.unreported()
    jobs = None if settings.jobs == "auto" else settings.jobs
    pool = Pool(pending, jobs) if pending and jobs != 0 else None
    if pool and (pool.size > 1 or settings.time_limit):
        with monitor.watching(results=False):
            pool.run(send, monitor.report, until=is_late)
    else:
        for planned in pending:
            if not is_late():
                monitor.report(planned, execute(planned.job, replace(current, records=[])))

    records = {record["model"]: record for record in monitor.records}
    if all(record["status"] != "ok" for record in records.values()):
        name, record = next(iter(records.items()))
        raise UserError(f"Every member has failed. {name}: {record['error']}")
    late = {
        "status": "stopped",
        "error": f"It did not finish within time_limit={settings.time_limit}.",
    }
    names = [planned.job.settings.choices.model for planned in plans]
    runs = [
        MemberRun(name, prior, records.get(name, late))
        for name, (prior, _) in zip(names, ensemble.members, strict=True)
    ]
    return Members(runs, time.monotonic() - started)
