"""Hydra's side of a command: expand a sweep, compose each job's config and launch the jobs.

`hydra.main` would start the first job before the last is checked, and would print a traceback
for a user's slip. So this module drives Hydra's loader, sweeper and launchers itself. It and
`flags.py` alone touch their internals, which is why hydra-core is pinned to one minor version.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, cast

from hydra import version
from hydra._internal.callbacks import Callbacks
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.core_plugins.basic_sweeper import BasicSweeper
from hydra._internal.utils import create_config_search_path
from hydra.core.config_search_path import SearchPathQuery
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from hydra.core.plugins import Plugins
from hydra.core.utils import JobReturn, setup_globals
from hydra.errors import HydraException, MissingConfigException
from hydra.types import HydraContext, RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import MissingMandatoryValue, OmegaConfBaseException
from yaml import YAMLError

from varicast.config.checks import check_section, dotted_keys, unknown_key
from varicast.config.experiments import Experiment, View
from varicast.config.options import settle_options
from varicast.config.overrides import key_of, parse_overrides, quoted
from varicast.config.paths import CONF_DIR
from varicast.config.schema import Settings, TableConfig
from varicast.errors import UserError, suggest

CONFIG_NAME = "config"
HYDRA_VERSION = "1.3"
_TABLE_KEYS = {f"dataset.{name}" for name in TableConfig.model_fields}


@dataclass(frozen=True)
class Job:
    overrides: tuple[str, ...]
    settings: Settings
    swept: tuple[str, ...] = ()
    """Those of the overrides whose keys the sweep varies."""
    chooses_seq_len: bool = False
    """Whether `settings.seq_len` only stands in, until the data has been read."""
    view: View | None = None
    """The table of a study that it belongs to."""


class Composer:
    """Composes configs from `conf/` and, if given, from a user's folder of the same layout."""

    def __init__(self, config_dir: str | Path | None = None) -> None:
        version.setbase(HYDRA_VERSION)
        setup_globals()
        search_path = create_config_search_path(f"file://{CONF_DIR}")
        if config_dir is not None:
            folder = _check_config_dir(Path(config_dir).expanduser().resolve())
            search_path.prepend("command-line", f"file://{folder}", SearchPathQuery("schema"))
        self._loader = ConfigLoaderImpl(search_path)
        self._datasets: dict[str, DictConfig] = {}

    def options(self, group: str) -> list[str]:
        return self._loader.get_group_options(group)

    def jobs(self, overrides: Sequence[str], *, multirun: bool = False) -> list[Job]:
        """Expand `overrides` into jobs, and check every one of them."""
        parsed = self._parsed(overrides)
        if not multirun and (swept := [item for item in parsed if item.is_sweep_override()]):
            raise UserError(
                f"{swept[0].input_line} gives several values. Add -m to sweep over them, "
                "write a list as [a,b], or quote text that holds a comma: \"key='a,b'\"."
            )
        composed = [
            (replace(job, view=view), complaints)
            for grid, view in self._grids(parsed)
            for job, complaints in self._expanded(grid)
        ]
        if not multirun and len(composed) > 1:
            raise UserError(f"This command makes {len(composed)} runs. Add -m to sweep over them.")
        given = set(map(key_of, overrides))
        # An option that some of the jobs lack is left out of those. One that all lack is a mistake.
        for key, complaint in composed[0][1].items():
            # An experiment's own options may be idle, and unknown to a model put in its place.
            misspelt = isinstance(complaint, _UnknownKey) and "model" not in given
            if (key in given or misspelt) and all(key in others for _, others in composed):
                raise complaint
        jobs = [job for job, _ in composed]
        for view in {job.view.name: job.view for job in jobs if job.view}.values():
            view.check_axes(job.settings for job in jobs)
        return jobs

    def first_job(self, overrides: Sequence[str]) -> Job:
        grid, _ = next(self._grids(self._parsed(overrides)))
        return next(self._expanded(grid))[0]

    def _parsed(self, overrides: Sequence[str]) -> list[Override]:
        return parse_overrides(overrides, OverridesParser.create(self._loader))

    def _grids(self, parsed: list[Override]) -> Iterator[tuple[list[Override], View | None]]:
        """The command itself, or the grids of the experiments that it names."""
        named = [item for item in parsed if item.key_or_group == "experiment"]
        if not named:
            yield parsed, None
            return
        others = [str(item.input_line) for item in parsed if item not in named]
        for [choice] in _combinations(named[-1:]):
            name, _, part = choice.partition("=")[2].partition(".")
            if name not in (known := self.options("experiment")):
                raise UserError(f"Unknown experiment {name}. {suggest(name, known)}")
            with _as_user_errors():
                found = self._loader.repository.load_config(f"experiment/{name}")
            parts = OmegaConf.to_container(found.config) if found else None
            experiment = check_section(Experiment, "", {"name": name, "parts": parts})
            if part and part not in experiment.parts:
                raise UserError(f"{name} has no part {part}. {suggest(part, experiment.parts)}")
            for grid, view in experiment.grids(others):
                if part in ("", view.name):
                    yield self._parsed(grid), view

    def _expanded(self, grid: list[Override]) -> Iterator[tuple[Job, dict[str, UserError]]]:
        keys = {item.key_or_group for item in grid if item.is_sweep_override()}
        for combination in _combinations(grid):
            variants = [combination]
            if "pred_len=all" in combination:
                others = [item for item in combination if item != "pred_len=all"]
                horizons = self._job(others)[0].settings.dataset.horizons
                variants = [[*others, f"pred_len={steps}"] for steps in horizons]
            for job, complaints in map(self._job, variants):
                swept = tuple(item for item in job.overrides if key_of(item) in keys)
                yield replace(job, swept=swept), complaints

    def launcher(self, job: Job) -> tuple[str, int | None]:
        """The launcher that the command names, and its number of parallel jobs if it sets one."""
        if not any(map(_is_hydra, job.overrides)):
            return "basic", None
        hydra = self._compose(job.overrides).hydra
        n_jobs = OmegaConf.select(hydra, "launcher.n_jobs", default=-1)
        return hydra.runtime.choices["hydra/launcher"], n_jobs if n_jobs > 0 else None

    def launch(
        self, jobs: Sequence[Job], task: Callable[[DictConfig], Any], options: Sequence[str]
    ) -> Sequence[JobReturn]:
        """Run `task` once per job through a Hydra launcher. `options` are overrides for Hydra."""
        # Launchers compose each job's config again as it starts. The jobs are checked already, so
        # they get a stub, which is quicker and which no edit during the sweep can break.
        folder = quoted(jobs[0].settings.output_folder.as_posix())
        overrides = [*filter(_is_hydra, jobs[0].overrides), *options, f"hydra.sweep.dir={folder}"]
        config = self._loader.load_configuration("launch", overrides, RunMode.MULTIRUN)
        launcher = Plugins.instance().instantiate_launcher(
            HydraContext(self._loader, Callbacks(config)), task, config
        )
        return launcher.launch([[] for _ in jobs], initial_job_idx=0)

    def _dataset_unchanged(self, name: str, dataset: dict[str, Any]) -> bool:
        if dataset.get("source") != "benchmark":
            return False
        if name not in self._datasets:
            self._datasets[name] = self._compose([f"dataset={name}", "preset=none"]).dataset
        keys = ("columns", "split", "split_rule", "checksum", "zero_for")
        return all(self._datasets[name].get(key) == dataset.get(key) for key in keys)

    def _compose(self, overrides: Sequence[str]) -> DictConfig:
        with _as_user_errors():
            try:
                return self._loader.load_configuration(CONFIG_NAME, list(overrides), RunMode.RUN)
            except MissingConfigException as error:
                group, _, option = str(error.missing_cfg_file).rpartition("/")
                if option in ("submitit_slurm", "submitit_local"):
                    raise UserError(
                        f'{option} needs an extra: pip install "varicast[slurm]"'
                    ) from None
                known = self.options(group)
                raise UserError(f"Unknown {group} {option}. {suggest(option, known)}") from None
            except HydraException as error:
                if not (match := re.match("Could not override '(.+?)'", str(error))):
                    raise
                others = [item for item in overrides if key_of(item) != match[1]]
                if len(others) == len(overrides):
                    raise
                others = [item for item in others if not key_of(item).startswith("model.")]
                known = dotted_keys(_values(self._compose(others), resolve=False))
                raise _UnknownKey(match[1], [*known, "preset"]) from None

    def _job(self, overrides: Sequence[str]) -> tuple[Job, dict[str, UserError]]:
        """Compose without the overrides that the model cannot use; say what is wrong with each."""
        for item in overrides:
            if re.fullmatch("(model|dataset|preset)=(null)?", item):
                raise UserError(f"{item} needs a name. To do without a preset, use preset=none.")
            if re.match(r"(model|dataset|preset)=\[", item):
                raise UserError(f"{item} takes one name. Sweep with -m and no brackets.")
            if re.match(r"hydra\.(run|sweep)\.", key_of(item)):
                raise UserError(f"{key_of(item)} has no effect here. Set output_dir.")
            if re.match(r"hydra[./]sweeper", key_of(item)):
                raise UserError(
                    f"{key_of(item)} cannot be set. Give the values to sweep as key=a,b."
                )
        try:
            config = self._compose(overrides)
        except _UnknownKey as unknown:
            if unknown.key in _TABLE_KEYS and "dataset" not in map(key_of, overrides):
                raise UserError(
                    f"{unknown.key} is for a file of your own. Add dataset=csv."
                ) from None
            if not unknown.key.startswith("model."):
                raise
            job, complaints = self._job([item for item in overrides if key_of(item) != unknown.key])
            return job, complaints | {unknown.key: unknown}
        chosen = config.hydra.runtime.choices
        # Hydra names the optional preset whether or not its file exists.
        preset = chosen.get("preset")
        if preset and not self._loader.repository.config_exists(f"preset/{preset}"):
            if f"preset={preset}" in overrides:
                known = [
                    f"{m}/{d}" for m in self.options("model") for d in self.options(f"preset/{m}")
                ]
                raise UserError(f"Unknown preset {preset}. {suggest(preset, ['none', *known])}")
            preset = None
        with _as_user_errors():
            values = _values(config, resolve=True)
        values.pop("by_horizon", None)
        values["choices"] = {
            "model": chosen.get("model"),
            "dataset": chosen.get("dataset"),
            "preset": None if preset == "none" else preset,
            "dataset_unchanged": self._dataset_unchanged(
                chosen.get("dataset"), values.get("dataset", {})
            ),
        }
        dataset = values.get("dataset", {})
        if values.get("features") == "auto":  # a benchmark's target counts only under S and MS
            values["features"] = (
                "MS"
                if dataset.get("source") == "table" and dataset.get("target") is not None
                else "M"
            )
        given = set(map(key_of, overrides))
        if "url" in dataset and "dataset.path" in given and "dataset.url" not in given:
            dataset["url"] = ""  # or a missing file would become a copy of the benchmark
        idle = settle_options(values, chosen.get("model"))
        complaints = {
            key_of(item): UserError(f"{item} has no effect: {idle[key_of(item)]}.")
            for item in overrides
            if key_of(item) in idle and item != "ablation=baseline"
        }
        used = tuple(item for item in overrides if key_of(item) not in idle)
        if auto := values.get("seq_len") == "auto":
            values["seq_len"] = 1
        return Job(used, check_section(Settings, "", values), chooses_seq_len=auto), complaints


class _UnknownKey(UserError):
    def __init__(self, key: str, known: Sequence[str]) -> None:
        super().__init__(*unknown_key(key, known).args)
        self.key = key


def _combinations(grid: list[Override]) -> list[list[str]]:
    with _as_user_errors():
        [combinations] = BasicSweeper.split_arguments(grid, None)
    if not combinations:
        raise UserError("The sweep is empty: a range or glob in it has no values.")
    return combinations


def _is_hydra(override: str) -> bool:
    return re.match(r"[+~]*hydra[./]", override) is not None


def _values(config: DictConfig, *, resolve: bool) -> dict[str, Any]:
    own = OmegaConf.masked_copy(config, [str(key) for key in config if key != "hydra"])
    values = OmegaConf.to_container(own, resolve=resolve, throw_on_missing=resolve)
    return cast(dict[str, Any], values)


def _check_config_dir(folder: Path) -> Path:
    if not folder.is_dir():
        raise UserError(f"--config-dir {folder} is not a folder.")
    for file in folder.glob("*/**/*.yaml"):
        # Hydra would take the built-in file without a word.
        if folder != CONF_DIR and (CONF_DIR / file.relative_to(folder)).exists():
            raise UserError(f"{file} has the name of a built-in config. Rename it.")
    return folder


@contextmanager
def _as_user_errors() -> Iterator[None]:
    try:
        yield
    except MissingMandatoryValue as error:
        raise UserError(f"{error.full_key} needs a value: add {error.full_key}=...") from None
    except (HydraException, OmegaConfBaseException, YAMLError) as error:
        text = str(error) or str(error.__cause__)
        raise UserError(" ".join(text.split("\n    full_key")[0].split())) from None
