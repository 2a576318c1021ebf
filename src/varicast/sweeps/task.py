"""What a launcher runs for each job."""

import logging
from collections.abc import Sequence

from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig

from varicast.errors import UserError
from varicast.reporting import terminal
from varicast.runs.folder import Record
from varicast.runs.log import logging_to
from varicast.sweeps.plan import Planned
from varicast.training.predictions import save_predictions
from varicast.training.run import run

log = logging.getLogger(__name__)


def hydra_task(plans: Sequence[Planned], announce: bool, _config: DictConfig) -> Record:
    number = HydraConfig.get().job.num
    record = execute(plans[number])
    if announce:
        terminal.say(
            f"[{number + 1}/{len(plans)}] {plans[number].label}: {terminal.outcome(record)}"
        )
    return record


def execute(planned: Planned) -> Record:
    """Run a job unless it is finished. A failure is recorded, not raised."""
    record = planned.folder.read()
    if not record or record["status"] != "ok":
        record = _attempt(planned)
    if record["status"] == "ok" and planned.job.settings.save_predictions:
        save_predictions(planned.job.settings, planned.folder)
    return record


def _attempt(planned: Planned) -> Record:
    folder, settings = planned.folder, planned.job.settings
    folder.path.mkdir(parents=True, exist_ok=True)
    with logging_to(folder.log):
        try:
            if planned.problem:
                raise UserError(planned.problem)
            return run(settings, folder)
        except Exception as error:
            log.exception("The run failed.")
            kind = "" if isinstance(error, UserError) else f"{type(error).__name__}: "
            return folder.write(settings, "failed", error=kind + " ".join(str(error).split()))
