"""Turn one composed config into a checked job."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hydra.errors import HydraException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import MissingMandatoryValue, OmegaConfBaseException
from yaml import YAMLError

from varicast.config.checks import check_section
from varicast.config.experiments import StudyView
from varicast.config.overrides import key_of
from varicast.config.schema import RUN_FOLDER, Settings
from varicast.config.stored import dataset_defaults
from varicast.config.unused_keys import ROOT_OPTIONS, blank_unused
from varicast.errors import UserError

_SEQ_LEN_RULES = ("auto", "fit", "seasons")
# These reach a run through the model's own keys, or through the sweeper.
_INDIRECT = {*ROOT_OPTIONS, "hydra", "experiment", "by_horizon"}
_AS_PUBLISHED = ("columns", "split", "split_rule", "checksum", "zero_for")


@dataclass(frozen=True)
class Job:
    """One run of a command: its settings, and where it goes."""

    settings: Settings
    overrides: tuple[str, ...]
    """Without those that have no effect."""
    unused: dict[str, str]
    """The keys without effect, with the reason for each."""
    sweep_folder: Path
    """Holds the reports, and the run's folder unless that is given."""
    own_folder: Path | None
    """The run's folder, if `hydra.run.dir` or `hydra.sweep.subdir` gives it."""
    chooses_seq_len: str | None
    """One of `_SEQ_LEN_RULES`. `settings.seq_len` is then a placeholder until the data is read."""
    swept: tuple[str, ...] = ()
    """The overrides whose keys the sweep varies."""
    number: int = 0
    """Its place in the sweep, which is Hydra's `job.num`."""
    origin: Any = None
    """What the composer needs to give its whole config."""
    view: StudyView | None = None
    """The table of a study that it belongs to."""


class JobReader:
    """Reads jobs from a composed config, which may be updated between two of them."""

    def __init__(self, config: DictConfig, hydra: Any) -> None:
        """`hydra` is the node that `HydraConfig` holds. Its `output_dir` is left for the run."""
        self.config = config
        with as_user_errors():
            self._choices = _choices(hydra)
        runtime = hydra.runtime
        self._start = Path(runtime.cwd) if hydra.job.chdir else None
        OmegaConf.set_readonly(runtime, False)
        runtime.output_dir = RUN_FOLDER
        # A root key that only serves interpolations is no typo.
        self.text = str(OmegaConf.to_container(config))
        self._keys = [
            key
            for key in map(str, config)
            if key not in _INDIRECT
            and (
                key in Settings.model_fields or not re.search(rf"(\${{|select:){key}\b", self.text)
            )
        ]

    def read(self, overrides: tuple[str, ...], sweep_folder: Path, own_folder: Path | None) -> Job:
        with as_user_errors():
            values = {key: _resolved(self.config[key]) for key in self._keys}
        _require_targets(values)
        dataset = values["dataset"]
        unchanged = dataset.get("source") == "benchmark" and all(
            dataset.get(key) == dataset_defaults(self._choices["dataset"]).get(key)
            for key in _AS_PUBLISHED
        )
        values["choices"] = self._choices | {"dataset_unchanged": unchanged}
        if values["features"] == "auto":  # a benchmark's target counts only under S and MS
            targeted = dataset.get("source") == "table" and dataset.get("target") is not None
            values["features"] = "MS" if targeted else "M"
        if values.get("refit") == "auto":
            whole = values["sampling"].get("windows") == values["sampling"].get("variates") == 1
            values["refit"] = dataset.get("source") == "table" and whole
        given = set(map(key_of, overrides))
        if "url" in dataset and "dataset.path" in given and "dataset.url" not in given:
            dataset["url"] = ""  # or a missing file would become a copy of the benchmark
        if start := self._start:  # Hydra has left the folder that relative paths start from
            own_file = [(dataset, "path")] if dataset.get("source") == "table" else []
            for section, key in [*own_file, (values, "data_dir"), (values, "ckpt_path")]:
                section[key] = section[key] and str(start / Path(section[key]).expanduser())
            sweep_folder, own_folder = start / sweep_folder, own_folder and start / own_folder
        unused = blank_unused(values)
        rule = None
        if values["seq_len"] in _SEQ_LEN_RULES:
            rule, values["seq_len"] = values["seq_len"], 1
        used = tuple(item for item in overrides if key_of(item) not in unused)
        settings = check_section(Settings, "", values)
        return Job(settings, used, unused, sweep_folder, own_folder, rule)


def run_place(hydra: Any, output_dir: object, *, multirun: bool) -> tuple[Path, Path | None]:
    """A job's `sweep_folder` and `own_folder`, from the `hydra` node of its config."""
    if multirun:
        folder, subdir = Path(hydra.sweep.dir).expanduser(), str(hydra.sweep.subdir)
        return folder, folder / subdir if subdir else None
    folder, own = Path(str(output_dir)).expanduser(), Path(hydra.run.dir).expanduser()
    return folder, None if own == folder else own


def _resolved(node: Any) -> Any:
    if not OmegaConf.is_config(node):
        return node
    return OmegaConf.to_container(node, resolve=True, throw_on_missing=True)


def _require_targets(values: dict[str, Any]) -> None:
    for section in ("model", "dataset", "loss", "optimizer", "sampling", "features", "seq_len"):
        if values.get(section) is None:
            raise UserError(f"{section} needs a value.")
    nodes = {name: values[name] for name in ("model", "loss", "optimizer")}
    if isinstance(model := nodes["model"], dict):
        nodes |= {name: model[name] for name in ("attention", "ablation") if name in model}
    for name, node in nodes.items():
        if not isinstance(node, dict) or "_target_" not in node:
            raise UserError(
                f"{name} is a config group, and has no _target_ here. Choose it as {name}=NAME, "
                f"or in a config file's defaults as `override /{name}: NAME`."
            )


def _choices(hydra: Any) -> dict[str, Any]:
    chosen = dict(hydra.runtime.choices)
    # Hydra 1.4 files `preset: model/dataset` under the group `preset/model`.
    nested = (f"{key[7:]}/{name}" for key, name in chosen.items() if key.startswith("preset/"))
    preset = next(nested, chosen.get("preset"))
    # Hydra names the optional preset whether or not its file exists.
    files = (Path(source.path, f"preset/{preset}.yaml") for source in hydra.runtime.config_sources)
    found = preset != "none" and any(file.is_file() for file in files)
    groups = ("model", "dataset", "attention", "ablation", "loss", "optimizer")
    return {name: chosen.get(name) for name in groups} | {"preset": preset if found else None}


@contextmanager
def as_user_errors() -> Iterator[None]:
    try:
        yield
    except MissingMandatoryValue as error:
        raise UserError(f"{error.full_key} needs a value: add {error.full_key}=...") from None
    except OmegaConfBaseException as error:  # its later lines describe OmegaConf's own nodes
        raise UserError(f"{error.full_key or 'config'}: {str(error).splitlines()[0]}") from None
    except (HydraException, YAMLError) as error:
        raise UserError(" ".join((str(error) or str(error.__cause__)).split())) from None
