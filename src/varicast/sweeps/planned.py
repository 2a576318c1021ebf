"""A job with its place on disk."""

import logging
from dataclasses import dataclass

from varicast.config.composer import Job
from varicast.config.experiments import View
from varicast.errors import describe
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
    memory: int = 0
    """A generous guess, in bytes."""
    views: tuple[View, ...] = ()
    """The tables of studies that it belongs to."""

    @property
    def label(self) -> str:
        """What tells it from the other jobs of its sweep."""
        return run_label(self.job.settings, self.job.swept)

    def folder(self) -> RunFolder:
        # Swept keys come first, since a long name is cut.
        name = run_label(
            self.job.settings, list(dict.fromkeys(self.job.swept + self.job.overrides))
        )
        return RunFolder.find(self.job.settings.output_folder, name, self.identity.id)

    def finished(self) -> Record | None:
        """The record of the run, if nothing is left to do for it."""
        folder = self.folder()
        wanted = folder.predictions if self.job.settings.save_predictions else ()
        return folder.finished() if all(path.exists() for path in wanted) else None

    def fail(self, error: BaseException) -> Record:
        """Record `error` as the outcome, with its traceback in the run's log."""
        folder = self.folder()
        folder.path.mkdir(parents=True, exist_ok=True)
        with logging_to(folder.log):
            log.error("The run failed.", exc_info=error)
        folder.clear_progress()
        if record := folder.finished():  # its score stays on disk, but this command has failed
            return record | {"status": "failed", "error": describe(error)}
        return folder.write(self.job.settings, self.identity, "failed", error=describe(error))
