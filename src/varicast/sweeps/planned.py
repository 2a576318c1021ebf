"""A job with its identity and its folder."""

import logging
from contextlib import suppress
from dataclasses import dataclass

from varicast.config.experiments import StudyView
from varicast.config.job import Job
from varicast.errors import describe, is_out_of_memory
from varicast.runs.folder import Record, RunFolder
from varicast.runs.identity import Identity, run_label
from varicast.runs.log import logging_to

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Planned:
    job: Job
    identity: Identity
    data: str = ""
    """A line on the data and its windows."""
    notes: tuple[str, ...] = ()
    problem: str | None = None
    """Why the job cannot run, where its settings do not fit one another or the data."""
    views: tuple[StudyView, ...] = ()
    """The tables of studies that it belongs to."""
    members: tuple[tuple[float, "Planned"], ...] = ()
    """An ensemble's members, each with its prior weight."""

    @property
    def label(self) -> str:
        """What tells it from the other jobs of its sweep."""
        return run_label(self.job.settings, self.job.swept)

    def folder(self) -> RunFolder:
        job = self.job
        if job.own_folder:
            return RunFolder(job.own_folder).for_run(self.identity.id)
        # Swept keys come first, since a long name is cut.
        name = run_label(job.settings, list(dict.fromkeys(job.swept + job.overrides)))
        return RunFolder.find(job.sweep_folder, name, self.identity.id)

    def finished(self) -> Record | None:
        """The record of the run, if nothing is left to do for it."""
        folder = self.folder()
        wanted = folder.predictions if self.job.settings.save_predictions else ()
        return folder.finished() if all(path.exists() for path in wanted) else None

    def fail(self, error: BaseException) -> Record:
        """Record `error` as the outcome, with its traceback in the run's log."""
        folder = self.folder()
        outcome = {"error": describe(error), "out_of_memory": is_out_of_memory(error)}
        failed = folder.record(self.job.settings, self.identity, "failed", **outcome)
        with suppress(OSError):  # the disk may be full
            folder.path.mkdir(parents=True, exist_ok=True)
            with logging_to(folder.log):
                log.error("The run failed.", exc_info=error)
            folder.clear_progress()
            if not folder.finished():  # a score stays on disk, though this command has failed
                folder.write(failed)
        return failed
