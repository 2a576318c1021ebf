"""Search hyper-parameters with Optuna, on validation alone. Each trial is an ordinary run."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import optuna
import yaml
from hydra.core.override_parser.types import IntervalSweep, Override, RangeSweep
from omegaconf import OmegaConf
from optuna import distributions
from optuna.trial import FrozenTrial, Trial, TrialState

from varicast.config.composer import Composer
from varicast.config.job import Job
from varicast.config.overrides import key_of, quoted, value_of
from varicast.errors import UserError
from varicast.files import write_text
from varicast.runs.folder import Record
from varicast.runs.identity import run_label
from varicast.sweeps.launch import Launch
from varicast.sweeps.monitor import Monitor
from varicast.sweeps.plan import plan
from varicast.sweeps.planned import Planned
from varicast.sweeps.pruning import open_study


def _distribution(item: Override) -> distributions.BaseDistribution:
    sweep = item.value()
    try:
        if isinstance(sweep, IntervalSweep):
            whole = isinstance(sweep.start, int) and isinstance(sweep.end, int)
            kind: Any = distributions.IntDistribution if whole else distributions.FloatDistribution
            return kind(sweep.start, sweep.end, log="log" in sweep.tags)
        values = list(item.sweep_string_iterator())
        if isinstance(sweep, RangeSweep) and isinstance(sweep.step, int) and sweep.step > 0:
            return distributions.IntDistribution(int(values[0]), int(values[-1]), step=sweep.step)
        return distributions.CategoricalDistribution(values)
    except (ValueError, IndexError) as error:
        raise UserError(f"Cannot search {item.input_line}: {error}") from None


class Search:
    """The trials of one dataset, model and horizon. Its journal on disk lets it resume."""

    def __init__(
        self, composer: Composer, base: Planned, space: dict[str, Override], *, here: bool
    ) -> None:
        job = self.job = base.job
        self._composer, self._here = composer, here
        kept = {*map(key_of, job.overrides), *job.unused}  # the model lacks the others
        self.space = {key: _distribution(x) for key, x in space.items() if key_of(key) in kept}
        name = hashlib.sha256(repr((base.identity.id, self.space)).encode()).hexdigest()[:10]
        self._folder = job.sweep_folder / "trials"
        self._journal = self._folder / f"{base.label}-{name}.log"
        self._folder.mkdir(parents=True, exist_ok=True)
        self.study = open_study(self._journal, seed=job.settings.seed)
        self._interrupted = self.study.get_trials(states=[TrialState.RUNNING])
        self._problem: UserError | None = None
        if not self.study.trials:
            self.study.enqueue_trial(dict(self._configured()))

    @property
    def remaining(self) -> int:
        asked = [trial for trial in self.study.trials if trial.state != TrialState.WAITING]
        wanted = self.job.settings.search.trials if self.space else 0
        return max(0, wanted - len(asked)) + len(self._interrupted)

    def _configured(self) -> Iterator[tuple[str, Any]]:
        """The preset's own values are the first trial, where they lie in the space."""
        config = self._composer.primary(self._composer.parse(self._fixed(self.job))).config
        for key, values in self.space.items():
            own = config.hydra.runtime.choices.get(key) or OmegaConf.select(config, key_of(key))
            if isinstance(values, distributions.CategoricalDistribution):
                yield from ((key, x) for x in values.choices if value_of(f"x={x}") == own)
            elif isinstance(own, int | float) and values.low <= own <= values.high:  # type: ignore[attr-defined]
                yield key, own

    def _fixed(self, job: Job) -> list[str]:
        return [item for item in job.overrides if item.partition("=")[0] not in self.space]

    def with_values(self, job: Job, values: dict[str, Any], *more: str) -> Job:
        chosen = [f"{key}={value}" for key, value in values.items()]
        found = self._composer.first_job([*self._fixed(job), *chosen, *more])
        return replace(found, swept=job.swept, view=job.view, own_folder=job.own_folder)

    def ask(self) -> tuple[int, Planned] | None:
        """The next trial that needs a run, with its number."""
        while self.remaining:
            trial: Trial | FrozenTrial
            trial = self._interrupted.pop() if self._interrupted else self.study.ask(self.space)
            ended = (TrialState.COMPLETE, TrialState.PRUNED)
            if twin := next(
                (t for t in self.study.get_trials(False, ended) if t.params == trial.params), None
            ):
                complete = twin.state == TrialState.COMPLETE
                self.study.tell(trial.number, twin.value if complete else None, twin.state)
                continue
            try:
                return trial.number, self._planned(trial)
            except UserError as error:  # such as a width that the heads do not divide
                self._problem = error
                self.study.tell(trial.number, state=TrialState.FAIL)
        return None

    def _planned(self, trial: Trial | FrozenTrial) -> Planned:
        more = ["role=trial", "save_predictions=false"]
        if self.job.settings.search.pruning:
            journal = quoted(self._journal.absolute().as_posix())
            node = (
                f"_target_:varicast.sweeps.pruning.Pruning,journal:{journal},trial:{trial.number}"
            )
            more.append(f"++callbacks.pruning={{{node}}}")
        job = self.with_values(self.job, trial.params, *more)
        shown = [
            f"{key}={x:.3g}" if isinstance(x, float) else f"{key}={x}"
            for key, x in trial.params.items()
        ]
        swept = (f"trial={trial.number}", *shown)
        return plan(
            [replace(job, swept=swept, sweep_folder=self._folder, own_folder=None)], here=self._here
        )[0]

    def tell(self, number: int, record: Record) -> None:
        if record["status"] != "ok":
            self._problem = UserError(record["error"])
            self.study.tell(number, state=TrialState.FAIL)
        elif self.study.trials[number].user_attrs.get("pruned"):
            self.study.tell(number, state=TrialState.PRUNED)
        else:
            self.study.tell(number, record["val"]["mse"])

    def best(self) -> dict[str, Any]:
        if self.space and not self.study.get_trials(False, [TrialState.COMPLETE]):
            raise UserError(f"Every trial has failed. {self._problem or f'See {self._folder}.'}")
        return self.study.best_params if self.space else {}

    def write_preset(self) -> str:
        """Write the best values over the job's own preset. Returns the words that use the file."""
        settings, groups = self.job.settings, self._composer.groups
        chosen = [*self._fixed(self.job), *(f"{key}={value}" for key, value in self.best().items())]
        tuned = [
            x
            for x in chosen
            if key_of(x) in map(key_of, self.space)
            or key_of(x).startswith(("model.", "optimizer."))
        ]
        defaults: list[Any] = [
            f"/preset/{x}@_global_" for x in filter(None, [settings.choices.preset])
        ]
        defaults += [
            "_self_",
            *({f"override /{key_of(x)}": value_of(x)} for x in tuned if key_of(x) in groups),
        ]
        content = OmegaConf.create({"defaults": defaults})
        for item in tuned:
            if key_of(item) not in groups:
                OmegaConf.update(content, key_of(item), value_of(item))
        task = run_label(settings, self.job.swept).replace("=", "-").replace(".", "-")
        name = f"{settings.choices.model}/{task.removeprefix(f'{settings.choices.model}_')}"
        folder = self.job.sweep_folder / "conf"
        (path := Path(folder, "preset", f"{name}.yaml")).parent.mkdir(parents=True, exist_ok=True)
        header = (
            f"# @package _global_\n# The best of {len(self.study.trials)} trials, on validation.\n"
        )
        write_text(path, header + yaml.safe_dump(OmegaConf.to_container(content), sort_keys=False))
        return f"--config-dir {folder} preset={name}"


def best_jobs(
    jobs: Sequence[Job],
    space: dict[str, Override],
    composer: Composer,
    launch: Launch,
    say: Callable[[str], None],
    *,
    show: bool,
) -> list[Job]:
    """Search once for all the seeds of each task, and return the jobs with their best values."""
    level = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        tasks: dict[tuple[str, ...], list[Job]] = {}
        for job in jobs:
            tasks.setdefault(tuple(x for x in job.overrides if key_of(x) != "seed"), []).append(job)
        bases = [plan(seeds[:1], here=launch.is_local)[0] for seeds in tasks.values()]
        searches = [Search(composer, base, space, here=launch.is_local) for base in bases]
        _run_trials(searches, launch, launch.width(bases), show=show)
        found = []
        for search, seeds in zip(searches, tasks.values(), strict=True):
            found += [search.with_values(job, search.best()) for job in seeds]
            if search.space:
                values = " ".join(f"{key_of(key)}={value}" for key, value in search.best().items())
                say(f"Best validation MSE {search.study.best_value:.4f}: {values}")
                say(f"  as a preset: {search.write_preset()}")
        return found
    finally:
        optuna.logging.set_verbosity(level)


def _run_trials(searches: Sequence[Search], launch: Launch, width: int, *, show: bool) -> None:
    monitor = Monitor([], show=show, total=sum(search.remaining for search in searches))
    running: dict[int, tuple[Search, int]] = {}

    def refill() -> list[Planned]:
        """Tell the searches what has ended, and ask them for trials until the machine is full."""
        fresh: list[Planned] = []
        while True:
            for planned, record in monitor.reported():
                if owner := running.pop(id(planned), None):
                    owner[0].tell(owner[1], record)
            search = max(searches, key=lambda search: search.remaining)
            if len(running) >= width or not search.remaining:
                return fresh
            if asked := search.ask():
                number, planned = asked
                running[id(planned)] = (search, number)
                monitor.add(planned)
                if earlier := planned.finished():  # it ended just before a kill
                    monitor.report(planned, earlier)
                else:
                    fresh.append(planned)

    if first := refill():
        launch.run(first, monitor, more=refill)
