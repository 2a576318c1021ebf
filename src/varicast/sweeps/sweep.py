"""A command's jobs from start to end: plan, skip what has finished, launch, report."""

from collections.abc import Callable, Sequence
from pathlib import Path
from tempfile import TemporaryFile
from typing import TYPE_CHECKING

from hydra.core.override_parser.types import Override
from hydra.types import HydraContext, TaskFunction
from omegaconf import DictConfig, OmegaConf

from varicast.config.composer import Composer
from varicast.config.job import Job
from varicast.config.overrides import as_typed, quoted
from varicast.config.space import split_space
from varicast.errors import UserError
from varicast.reporting import terminal
from varicast.reporting.files import write_reports
from varicast.runs.folder import Record, RunFolder
from varicast.runs.ranks import is_leader
from varicast.sweeps.monitor import Monitor
from varicast.sweeps.planned import Planned
from varicast.sweeps.preload import preloading
from varicast.sweeps.task import Command, command, score

if TYPE_CHECKING:
    from varicast.sweeps.launch import Launch


def run_single(jobs: Sequence[Job], call_app: Callable[..., None] | None) -> None:
    """Check a job against its data before Hydra makes its folder, then run it."""
    if jobs[0].settings.search.trials:
        raise UserError("search.trials needs -m, and keys to search: model.d_model=64,128.")
    with preloading(jobs[0].settings, runs=1):
        _run_single(jobs, call_app)


def _run_single(jobs: Sequence[Job], call_app: Callable[..., None] | None) -> None:
    # These bring torch, which a typo should not wait for.
    from varicast.sweeps.execute import execute
    from varicast.sweeps.plan import plan

    current = command.get()
    [planned] = plans = plan(jobs)
    monitor = _announce(plans, sweep=False)
    if planned.job.settings.dry_run:
        return
    if (is_left := _settle_without_training(monitor)) and call_app:
        folder = quoted(planned.folder().path.as_posix())
        call_app(*planned.job.overrides, f"hydra.run.dir={folder}")
    elif is_left:
        monitor.report(planned, execute(planned.job, current))
    if is_leader():
        report_single(monitor.records[0] if monitor.records else current.records.pop())


def report_single(record: Record) -> None:
    """Make `record` the outcome of a single run's command."""
    (current := command.get()).records.append(record)
    if current.show and record["status"] == "ok":
        terminal.print_summary(record)


def run_sweep(
    context: HydraContext, task: TaskFunction, config: DictConfig, arguments: Sequence[str]
) -> list[float]:
    """Run a sweep, after its search if it has one. Returns each run's validation score."""
    composer = Composer(context.config_loader, config.hydra.job.config_name)
    overrides: Sequence[str] = [*as_typed(config.hydra.overrides.hydra), *arguments]
    space: dict[str, Override] = {}
    if trials := OmegaConf.select(config, "search.trials") or 0:
        space, overrides = split_space(composer.with_params(config, composer.parse(overrides)))
    jobs = composer.jobs(overrides, multirun=True)
    is_local = config.hydra.runtime.choices["hydra/launcher"] == "basic"
    with preloading(jobs[0].settings, runs=len(jobs) + trials if is_local else 0):
        from varicast.sweeps.launch import Launch  # it brings torch

        launch = Launch(context, task, config, composer, len(jobs) + trials)
        if trials and jobs[0].settings.dry_run:
            note(f"{trials} trials over {', '.join(space)} would come before each of these runs.")
        elif trials:
            from varicast.sweeps.search import best_jobs

            jobs = best_jobs(jobs, space, composer, launch, _say, show=command.get(Command()).show)
        return _run_jobs(jobs, launch)


def _run_jobs(jobs: Sequence[Job], launch: "Launch") -> list[float]:
    from varicast.sweeps.plan import plan

    current = command.get(Command())
    plans = plan(jobs, here=launch.is_local)
    monitor = _announce(plans, sweep=True)
    pending = [planned for planned in monitor.unreported() if not planned.problem]
    how = f": {launch.describe(pending)}" if pending else ""
    note(f"{len(plans)} runs, {len(pending)} to train{how}.")
    if jobs[0].settings.dry_run:
        return []
    try:
        if _settle_without_training(monitor):
            launch.run(pending, monitor)
    finally:  # an interrupted sweep leaves its tables too
        if is_leader() and monitor.records:
            current.records.extend(monitor.records)
            _report(plans, monitor, show=current.show)
    return [score(record) for record in monitor.records]


def _say(line: str) -> None:
    if command.get(Command()).show and is_leader():
        terminal.say(line)


def note(line: str) -> None:
    if command.get(Command()).show and is_leader():
        terminal.note(line)


def _announce(plans: Sequence[Planned], *, sweep: bool) -> Monitor:
    """Find the runs that have finished, and print the plan."""
    monitor = Monitor(plans, show=sweep and command.get(Command()).show and is_leader())
    for line in dict.fromkeys(line for planned in plans for line in planned.notes):
        note(line)
    for planned in plans:
        monitor.report(planned, record := planned.finished(), announce=False)
        if planned.problem:
            state = f"cannot run. {planned.problem}"
        elif record:
            state = "already finished"
        else:
            state = planned.data + ("; resuming" if planned.folder().last_epoch.exists() else "")
        note(f"{planned.label}: {state}")
    return monitor


def _settle_without_training(monitor: Monitor) -> bool:
    """Mark reused runs and fail impossible ones. Returns whether a job is left to launch."""
    for record in monitor.records:
        RunFolder(Path(record["folder"])).mark_reused()
    for folder in {planned.folder().path.parent for planned in monitor.unreported()}:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            TemporaryFile(dir=folder).close()
        except OSError as error:
            raise UserError(
                f"Cannot write to {folder}: {error.strerror}. Set output_dir."
            ) from None
    for planned in monitor.unreported():
        if planned.problem and is_leader():
            monitor.report(planned, planned.fail(UserError(planned.problem)))
    return bool(monitor.unreported())


def _report(plans: Sequence[Planned], monitor: Monitor, *, show: bool) -> None:
    if show:
        terminal.print_sweep(monitor.records, unfinished=len(monitor.unreported()))
    if _changed(plans, monitor.records):
        note("The data or the code changed during the sweep. Give the command again to catch up.")
    for folder in sorted({planned.job.sweep_folder for planned in plans}):
        if not any(Path(record["folder"]).is_relative_to(folder) for record in monitor.records):
            continue
        own = [planned for planned in plans if planned.job.sweep_folder == folder]
        members = [(view, planned.identity.id) for planned in own for view in planned.views]
        page, studies = write_reports(folder, members)
        shown = {view.name for view, _ in members} if show else ()
        terminal.print_studies([study for study in studies if study.view.name in shown])
        _say(f"Tables and report: {page}")


def _changed(plans: Sequence[Planned], records: Sequence[Record]) -> bool:
    return not {record["id"] for record in records} <= {planned.identity.id for planned in plans}
