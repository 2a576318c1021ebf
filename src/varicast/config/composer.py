"""Expand a command into jobs, compose their configs with Hydra's loader and check them."""

import copy
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, Self

import hydra
from hydra.core.config_loader import ConfigLoader
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from hydra.errors import ConfigCompositionException, MissingConfigException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf, open_dict
from omegaconf.errors import ConfigAttributeError, ConfigKeyError

from varicast.config.checks import check_section, dotted_keys, flattened, unknown_key
from varicast.config.experiments import Experiment, StudyView
from varicast.config.hydra_state import VERSION_BASE, isolated_hydra
from varicast.config.job import Job, JobReader, as_user_errors, run_place
from varicast.config.overrides import combinations, key_of, parse_overrides, value_of
from varicast.config.paths import CONF_DIR
from varicast.config.schema import TableConfig
from varicast.errors import UserError, suggest

_TABLE_KEYS = {f"dataset.{name}" for name in TableConfig.model_fields}
_NAMED_GROUPS = "model|dataset|preset|attention|ablation|loss|optimizer"


class Composed(NamedTuple):
    config: DictConfig
    unknown: dict[str, UserError]
    """The overrides that were left out since the config lacks their keys."""


@dataclass(frozen=True)
class _Template:
    """A composed config. Jobs that differ only in plain values share one, and update it."""

    composed: Composed
    hydra_state: Any
    reader: JobReader

    def updated(self, values: Sequence[str]) -> DictConfig:
        for item in values:
            if key_of(item) not in self.composed.unknown:
                OmegaConf.update(self.composed.config, key_of(item), value_of(item))
        return self.composed.config


class Composer:
    def __init__(self, loader: ConfigLoader, config_name: str = "config") -> None:
        self._loader, self._config_name = loader, config_name
        self.groups = loader.list_groups("")
        self._composed: dict[tuple[str, ...], Composed] = {}
        self._templates: dict[object, _Template] = {}

    @classmethod
    def open(cls, *folders: Path, config_name: str = "config") -> Self:
        """Compose from these folders, by default the built-in one, outside a Hydra app."""
        first, *others = folders or [CONF_DIR]
        with isolated_hydra(*others), hydra.initialize_config_dir(str(first), **VERSION_BASE):
            return cls(GlobalHydra.instance().config_loader(), config_name)

    def options(self, group: str) -> list[str]:
        return self._loader.get_group_options(group)

    def parse(self, overrides: Sequence[str]) -> list[Override]:
        with as_user_errors():
            return parse_overrides(overrides, OverridesParser.create(self._loader))

    def with_params(self, config: DictConfig, parsed: Sequence[Override]) -> list[Override]:
        """`hydra.sweeper.params`, then the overrides that beat them."""
        params: Any = OmegaConf.select(config, "hydra.sweeper.params") or OmegaConf.create()
        plain: Any = OmegaConf.to_container(params)
        own = self.parse([f"{key}={value}" for key, value in flattened(plain).items()])
        given = {item.key_or_group for item in parsed}
        return [*(item for item in own if item.key_or_group not in given), *parsed]

    def primary(self, parsed: Sequence[Override]) -> Composed:
        """The config that a sweep starts from: it has no swept values."""
        fixed = (str(item.input_line) for item in parsed if not item.is_sweep_override())
        with isolated_hydra():
            return self._compose(tuple(re.sub(r"^(experiment=[^.]*)\..*", r"\1", x) for x in fixed))

    @isolated_hydra()
    def jobs(self, overrides: Sequence[str], *, multirun: bool = False) -> list[Job]:
        """Expand `overrides` into jobs, and check every one of them."""
        parsed = self.parse(overrides)
        if not multirun and (swept := [item for item in parsed if item.is_sweep_override()]):
            raise UserError(
                f"{swept[0].input_line} gives several values. Add -m to sweep over them, "
                "write a list as [a,b], or quote text that holds a comma: \"key='a,b'\"."
            )
        found = list(self._expand(parsed, multirun))
        if not multirun and len(found) > 1:
            raise UserError(f"This command makes {len(found)} runs. Add -m to sweep over them.")
        given = set(map(key_of, overrides))
        # A key that some of the jobs lack is left out of those. One that all lack is a mistake.
        for key, complaint in found[0][1].items():
            # A study's own keys may be unused, and unknown to a model put in its place.
            misspelt = key not in found[0][0].unused and "model" not in given
            if (key in given or misspelt) and all(key in others for _, others in found):
                raise complaint
        jobs = [job for job, _ in found]
        for view in {job.view.name: job.view for job in jobs if job.view}.values():
            view.check_axes(job.settings for job in jobs)
        return jobs

    @isolated_hydra()
    def first_job(self, overrides: Sequence[str]) -> Job:
        return next(self._expand(self.parse(overrides), True))[0]

    def config_of(self, job: Job) -> DictConfig:
        """The whole config of a job that `jobs` returned, as a launcher needs it."""
        template, values = job.origin
        config = copy.deepcopy(template.updated(values))
        OmegaConf.set_readonly(config.hydra, False)
        with open_dict(config.hydra):
            config.hydra.job.update(num=job.number, id=str(job.number))
        config.hydra.overrides.task = [x for x in job.overrides if not re.match(r"\W*hydra\b", x)]
        return config

    def _expand(
        self, parsed: list[Override], multirun: bool
    ) -> Iterator[tuple[Job, dict[str, UserError]]]:
        number = 0
        for grid, view in self._grids(parsed, multirun):
            swept = {item.key_or_group for item in grid if item.is_sweep_override()}
            for overrides in combinations(grid):
                for variant in self._horizons(overrides, swept):
                    keys = swept | ({"pred_len"} if variant != overrides else set())
                    yield self._job(variant, keys, view, number if multirun else None)
                    number += 1

    def _grids(
        self, parsed: list[Override], multirun: bool
    ) -> Iterator[tuple[list[Override], StudyView | None]]:
        """The command under `hydra.sweeper.params`, or the grids of the studies that it names."""
        named = [item for item in parsed if item.key_or_group == "experiment"]
        others = [item for item in parsed if item not in named]
        for choice in map(self.parse, combinations(named)):
            config = self.primary([*others, *choice]).config
            grid = self.with_params(config, others) if multirun else others
            # A study's file has no `@package` line, so Hydra puts it under the group's name.
            if not OmegaConf.is_dict(parts := config.get("experiment")):
                yield [*choice, *grid], None
                continue
            chosen = choice[0].value() if choice else config.hydra.runtime.choices.experiment
            name, _, part = str(chosen).partition(".")
            study = check_section(
                Experiment, "", {"name": name, "parts": OmegaConf.to_container(parts)}
            )
            for lines, view in study.grids([str(item.input_line) for item in grid], part):
                yield self.parse(lines), view

    def _horizons(self, overrides: tuple[str, ...], swept: set[str]) -> list[tuple[str, ...]]:
        if "pred_len=all" not in overrides:
            return [overrides]
        template, values = self._template(overrides, swept | {"pred_len"})
        others = [item for item in overrides if item != "pred_len=all"]
        return [(*others, f"pred_len={n}") for n in template.updated(values).dataset.horizons]

    def _template(
        self, overrides: tuple[str, ...], swept: set[str], number: int | None = None
    ) -> tuple[_Template, list[str]]:
        """The shared config for `overrides`, and the swept values to update it with.

        Composing takes twenty times as long as updating a value, so it is done seldom.
        """
        values = [
            item
            for item in overrides
            if key_of(item) in swept
            and re.fullmatch(r"(\+\+)?[\w.]+=[^{]*", item)
            and key_of(item) not in self.groups
        ]
        key = (number, frozenset(key_of(item) if item in values else item for item in overrides))
        if key not in self._templates:
            composed = self._compose(overrides)
            del self._composed[overrides]  # it is about to be changed
            with open_dict(composed.config.hydra):
                composed.config.hydra.job.update(num=number or 0, id=str(number or 0))
            HydraConfig.instance().set_config(composed.config)
            reader = JobReader(composed.config, HydraConfig.get())
            self._templates[key] = _Template(composed, HydraConfig.instance().cfg, reader)
        return self._templates[key], values

    def _job(
        self,
        overrides: tuple[str, ...],
        swept: set[str],
        view: StudyView | None,
        number: int | None,
    ) -> tuple[Job, dict[str, UserError]]:
        """The job, and what is wrong with each of its overrides that has no effect."""
        template, values = self._template(overrides, swept)
        if number and re.search(r"\{hydra[.:](job|overrides)", template.reader.text):
            template, values = self._template(overrides, set(), number)  # it reads its own number
        HydraConfig.instance().cfg = template.hydra_state
        config, unknown = template.updated(values), template.composed.unknown
        with as_user_errors():
            place = run_place(config.hydra, config.output_dir, multirun=number is not None)
        job = template.reader.read(tuple(x for x in overrides if key_of(x) not in unknown), *place)
        self._check_preset(job)
        own = tuple(item for item in job.overrides if key_of(item) in swept)
        job = replace(job, swept=own, number=number or 0, origin=(template, values), view=view)
        return job, unknown | {
            key_of(item): UserError(f"{item} has no effect: {job.unused[key_of(item)]}.")
            for item in overrides
            if key_of(item) in job.unused and item != "ablation=baseline"
        }

    def _check_preset(self, job: Job) -> None:
        """Refuse a misspelt preset, which Hydra passes over since the group is optional."""
        name = dict(item.partition("=")[::2] for item in job.overrides).get("preset", "none")
        if name != "none" and job.settings.choices.preset is None:
            known = [f"{m}/{d}" for m in self.options("model") for d in self.options(f"preset/{m}")]
            raise UserError(f"Unknown preset {name}. {suggest(name, ['none', *known])}")

    def _compose(self, overrides: tuple[str, ...]) -> Composed:
        if overrides not in self._composed:
            for item in overrides:
                if re.fullmatch(f"({_NAMED_GROUPS}|logger)=(null)?", item):
                    raise UserError(f"{item} needs a name. For none: preset=none, logger=none.")
                if re.match(rf"({_NAMED_GROUPS})=\[", item):
                    raise UserError(f"{item} takes one name. Sweep with -m and no brackets.")
            with as_user_errors():
                self._composed[overrides] = self._load(overrides)
        return self._composed[overrides]

    def _load(self, overrides: tuple[str, ...]) -> Composed:
        try:
            load = self._loader.load_configuration
            return Composed(load(self._config_name, list(overrides), RunMode.MULTIRUN), {})
        except MissingConfigException as error:
            group, _, option = str(error.missing_cfg_file).rpartition("/")
            if option in ("submitit_slurm", "submitit_local"):
                raise UserError(f'{option} needs an extra: pip install "varicast[slurm]"') from None
            hint = suggest(option, self.options(group))
            raise UserError(f"Unknown {group or 'config'} {option}. {hint}") from None
        except ConfigCompositionException as error:
            if not isinstance(cause := error.__cause__, ConfigAttributeError | ConfigKeyError):
                raise
            lacking = [x for x in overrides if f"{key_of(x)}.".startswith(f"{cause.full_key}.")]
            if not lacking:
                raise
        config, unknown = self._load(tuple(item for item in overrides if item not in lacking))
        known = [*dotted_keys(OmegaConf.to_container(config)), *self.groups]  # type: ignore[arg-type]
        for key in map(key_of, lacking):
            own = [name for name in known if name.startswith("hydra") == key.startswith("hydra")]
            unknown[key] = unknown_key(key, own)
            if key in _TABLE_KEYS and "dataset" not in map(key_of, overrides):
                unknown[key] = UserError(f"{key} is for a file of your own. Add dataset=csv.")
        return Composed(config, unknown)
