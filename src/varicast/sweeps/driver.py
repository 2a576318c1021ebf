"""One command from start to end: check, plan, launch, report."""

from collections.abc import Callable, Sequence
from pathlib import Path
from tempfile import TemporaryFile

from varicast.config.composer import Composer
from varicast.errors import UserError
from varicast.reporting import terminal
from varicast.reporting.files import write_reports
from varicast.runs.folder import Record, RunFolder
from varicast.runs.ranks import is_leader
from varicast.sweeps.imports import heavy_imports
from varicast.sweeps.monitor import Monitor
from varicast.sweeps.planned import Planned


def drive(
    overrides: Sequence[str], *, config_dir: str | Path | None, multirun: bool, show: bool
) -> list[Record]:
    composer = Composer(config_dir)
    jobs = composer.jobs(overrides, multirun=multirun)

    # These import torch, which a misspelt key should not have to wait for.
    with heavy_imports():
        from varicast.sweeps.launch import LOCAL_LAUNCHERS, Launch
        from varicast.sweeps.plan import plan
        from varicast.training.build import placement

    show = show and is_leader()
    say = terminal.say if show else lambda line: None
    here = composer.launcher(jobs[0])[0] in LOCAL_LAUNCHERS
    plans = plan(jobs, here=here)
    monitor = Monitor(plans, show=show and multirun)
    for planned in plans:
        monitor.report(planned, planned.finished(), announce=False)
    pending = [planned for planned in monitor.unreported() if not planned.problem]
    launch = Launch(composer, pending, sweep=len(plans) > 1) if pending else None
    _print_plan(plans, pending, say)
    if pending and here:
        for placed in dict.fromkeys(placement(planned.job.settings) for planned in pending):
            say(placed.note or f"Training on {placed.name}.")
    if len(plans) > 1:
        say(f"{len(plans)} runs, {len(pending)} to train{f': {launch}' if launch else ''}.")
    if jobs[0].settings.dry_run:
        return []

    for record in monitor.records:
        RunFolder(Path(record["folder"])).mark_reused()
    for folder in {planned.job.settings.output_folder for planned in monitor.unreported()}:
        _require_writable(folder)
    try:
        for planned in monitor.unreported():
            if planned.problem and is_leader():
                monitor.report(planned, planned.fail(UserError(planned.problem)))
        if launch:
            launch.run(monitor)
    finally:  # an interrupted sweep leaves its tables too
        if multirun and is_leader() and monitor.records:
            folders = sorted({Path(record["folder"]).parent for record in monitor.records})
            if show:
                terminal.print_sweep(monitor.records, unfinished=len(monitor.unreported()))
            for folder in folders:
                own = [p for p in plans if p.job.settings.output_folder == folder]
                members = [(view, p.identity.id) for p in own for view in p.views]
                page, studies = write_reports(folder, members)
                shown = {view.name for view, _ in members} if show else ()
                terminal.print_studies([study for study in studies if study.view.name in shown])
                say(f"Tables and report: {page}")
    if show and not multirun and monitor.records[0]["status"] == "ok":
        terminal.print_summary(monitor.records[0])
    return monitor.records if is_leader() else []


def _print_plan(
    plans: Sequence[Planned], pending: Sequence[Planned], say: Callable[[str], None]
) -> None:
    for note in dict.fromkeys(note for planned in plans for note in planned.notes):
        say(note)
    waiting = set(map(id, pending))
    for planned in plans:
        if planned.problem:
            state = f"cannot run. {planned.problem}"
        elif id(planned) not in waiting:
            state = "already finished"
        else:
            state = planned.data + ("; resuming" if planned.folder().last_epoch.exists() else "")
        say(f"{planned.label}: {state}")


def _require_writable(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        TemporaryFile(dir=folder).close()
    except OSError as error:
        raise UserError(f"Cannot write to {folder}: {error.strerror}. Set output_dir.") from None
