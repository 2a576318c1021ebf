"""One command from start to end: check, plan, launch, report."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from varicast.config.composer import Composer
from varicast.errors import UserError
from varicast.reporting import terminal
from varicast.runs.folder import Record


def drive(
    overrides: Sequence[str], *, config_dir: str | Path | None, multirun: bool, show: bool
) -> list[Record]:
    composer = Composer(config_dir)
    jobs = composer.jobs(overrides, multirun=multirun)

    # These import torch, which a misspelt key should not have to wait for.
    from varicast.sweeps.plan import plan
    from varicast.sweeps.task import hydra_task

    plans = plan(jobs)
    for output_dir in {planned.folder.path.parent for planned in plans}:
        try:
            output_dir.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise UserError(
                f"Cannot write to {output_dir}: {error.strerror}. Set output_dir."
            ) from None
    if show:
        for note in dict.fromkeys(note for planned in plans for note in planned.notes):
            terminal.say(note)
        for planned in plans:
            terminal.say(f"{planned.label}: {planned.problem or planned.data}")
    task = partial(hydra_task, plans, show and multirun)
    records = [done.return_value for done in composer.launch([p.job for p in plans], task)]
    if show and multirun:
        terminal.print_table(records)
    elif show and records[0]["status"] == "ok":
        terminal.print_summary(records[0])
    return records
