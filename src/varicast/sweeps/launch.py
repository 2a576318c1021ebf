"""Send jobs to this process, to this machine's workers or to a cluster."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from joblib.externals.loky import BrokenProcessPool, get_reusable_executor

from varicast.config.composer import Composer
from varicast.errors import UserError, describe
from varicast.runs.folder import Record
from varicast.runs.ranks import launched_rank
from varicast.sweeps.capacity import share_out, this_machine
from varicast.sweeps.monitor import Monitor
from varicast.sweeps.planned import Planned
from varicast.sweeps.task import Seats, Task, execute, stop_worker

# How often the joblib pool is started again after one of its own processes is killed.
_RESTARTS = 3
LOCAL_LAUNCHERS = ("basic", "joblib")


class Launch:
    def __init__(self, composer: Composer, plans: Sequence[Planned], *, sweep: bool) -> None:
        self._composer = composer
        self._plans = plans
        job = plans[0].job
        self._launcher, n_jobs = composer.launcher(job)
        self._local = self._launcher in LOCAL_LAUNCHERS
        jobs = n_jobs if job.settings.jobs == "auto" else job.settings.jobs
        self.in_process = self._local and (not sweep or jobs == 0 or launched_rank() is not None)
        self._seats: Sequence[Mapping[str, str]] = []
        if self._local and not self.in_process:
            gpus = any(p.job.settings.trainer.get("accelerator") != "cpu" for p in plans)
            self._seats = share_out(this_machine(gpus=gpus), plans, jobs)

    def __str__(self) -> str:
        if not self._seats:
            return "in this process" if self._local else f"through {self._launcher}"
        gpus = {
            seat["CUDA_VISIBLE_DEVICES"] for seat in self._seats if "CUDA_VISIBLE_DEVICES" in seat
        }
        where = f", on GPU {', '.join(sorted(gpus))}" if gpus else ""
        threads = self._seats[0]["OMP_NUM_THREADS"]
        return f"{len(self._seats)} at a time, {threads} thread(s) each{where}"

    def run(self, monitor: Monitor) -> None:
        """Run the jobs. Their records reach `monitor`."""
        if self.in_process:
            for planned in self._plans:
                monitor.report(planned, execute(planned.job, bar=True))
        elif self._local:
            with monitor.watching(), TemporaryDirectory(ignore_cleanup_errors=True) as claims:
                self._on_this_machine(Seats(self._seats, Path(claims), os.getpid()), monitor)
        else:
            with monitor.watching():
                try:
                    self._through_hydra(self._plans, None, [], monitor)
                except Exception as error:
                    raise UserError(
                        f"{self._launcher} stopped ({describe(error)[:300]}). Jobs that it had "
                        "submitted go on; run the command again when they have ended."
                    ) from error

    def _on_this_machine(self, seats: Seats, monitor: Monitor) -> None:
        count = len(seats.environments)
        options = [
            "hydra/launcher=joblib",
            f"hydra.launcher.n_jobs={count}",
            "hydra.launcher.batch_size=1",
        ]
        for restarts_left in range(_RESTARTS, -1, -1):
            try:
                if left := monitor.unreported():
                    self._through_hydra(left, seats, options, monitor)
                return
            except BrokenProcessPool:
                if not restarts_left:
                    raise UserError(
                        "The sweep's workers keep being killed. Try fewer jobs."
                    ) from None
            finally:
                stop_worker()
                if count > 1:  # joblib would keep them, and their memory, for later
                    get_reusable_executor(reuse=True).shutdown(kill_workers=True)

    def _through_hydra(
        self, plans: Sequence[Planned], seats: Seats | None, options: list[str], monitor: Monitor
    ) -> None:
        returns = self._composer.launch([p.job for p in plans], Task(plans, seats), options)
        for planned, done in zip(plans, returns, strict=True):
            record: Record | None = done.return_value
            monitor.report(planned, record)
