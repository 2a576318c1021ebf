"""`best.ckpt`: all that a forecast needs, in types that load with `weights_only=True`."""

import os
import sys
import warnings
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from datetime import timedelta, timezone
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import nn

from varicast.batch import DataShape
from varicast.config.schema import DatasetConfig, Settings
from varicast.config.stored import stored_dataset
from varicast.data.dataset import SplitDataset
from varicast.data.scaler import Scaler
from varicast.errors import UserError, describe
from varicast.files import is_intact_archive, written_whole
from varicast.inference.intervals import Intervals
from varicast.inference.predictor import Predictor
from varicast.inference.targets import is_built_in, locate, targets_in
from varicast.io.panel import Panel
from varicast.io.schema import TableSchema
from varicast.runs.code import source_checksum
from varicast.runs.folder import RunFolder
from varicast.runs.migrate import CHECKPOINT_FORMAT, CHECKPOINT_STEPS, current_options, migrate

# Fields that are stored as they are.
_PLAIN = (
    "name",
    "batch_size",
    "cpu_only",
    "data_dir",
    "data_checksum",
    "data_from_run",
    "fitted_until",
)


@dataclass(frozen=True)
class Checkpoint:
    """A predictor, and what it takes to read new data for it and to score it again."""

    predictor: Predictor
    name: str
    """Of the model's config file."""
    batch_size: int
    cpu_only: bool
    dataset: DatasetConfig
    data_dir: str | None
    data_checksum: str | None
    data_from_run: str | None
    """The path of a user's file from the folder that holds the run, by way of the run's own."""
    fitted_until: int
    """The `row_times` of the last row of validation. All later rows are held out."""
    tail: Panel
    """The last rows of the training file. Its columns are the variates, then the covariates."""
    tail_start: int
    """The row of that file at which they begin."""

    @property
    def model(self) -> nn.Module:
        return self.predictor.model

    @property
    def shape(self) -> DataShape:
        return self.predictor.shape

    @property
    def targets(self) -> list[str]:
        return [self.tail.columns[index] for index in self.shape.scored]

    @classmethod
    def of(
        cls, predictor: Predictor, data: SplitDataset, settings: Settings, folder: RunFolder
    ) -> Self:
        dataset, from_run = settings.dataset, None
        if dataset.source == "table":
            path = Path(dataset.path).expanduser()
            with suppress(ValueError):  # Windows has no path from one drive to another
                if not path.is_absolute():
                    relative = os.path.relpath(path, folder.path)
                    from_run = Path(folder.path.name, relative).as_posix()
            dataset = dataset.model_copy(update={"path": str(path.absolute())})
        start = data.end - settings.seq_len
        return cls(
            predictor,
            name=settings.choices.model,
            batch_size=settings.batch_size,
            cpu_only=settings.trainer.get("accelerator") == "cpu",
            dataset=dataset,
            data_dir=settings.data_dir,
            data_checksum=data.checksum,
            data_from_run=from_run,
            fitted_until=int(row_times(data.series)[data.splits["val"].rows.stop - 1]),
            tail=tail_of(data.series, start, data.end + settings.pred_len),
            tail_start=start,
        )

    def save(self, path: Path) -> None:
        predictor = self.predictor
        contents = {
            "format": CHECKPOINT_FORMAT,
            **{name: getattr(self, name) for name in _PLAIN},
            "model": predictor.options,
            "model_code": _users_code(predictor.options),
            "weights": {name: value.cpu() for name, value in self.model.state_dict().items()},
            "shape": asdict(self.shape),
            "seed": predictor.seed,
            "scaler": {name: torch.tensor(x) for name, x in asdict(predictor.scaler).items()},
            "intervals": predictor.intervals and asdict(predictor.intervals),
            "dataset": self.dataset.model_dump(mode="json"),
            "columns": list(self.tail.columns),
            "targets": self.targets,
            "freq": self.tail.schema.freq,
            "schema": self.tail.schema.to_dict(),
            "tail": _packed(self.tail) | {"start": self.tail_start},
        }
        with written_whole(path) as file:
            torch.save(contents, file)

    @classmethod
    def load(cls, run: str | os.PathLike[str]) -> Self:
        """`run` is a run's folder, or its `best.ckpt` from anywhere."""
        path = RunFolder.checkpoint_of(run)
        if not path.exists():
            raise UserError(f"There is no {path}. Name the folder of a finished run.")
        try:
            if not is_intact_archive(path):  # torch does not check
                raise ValueError
            stored = migrate(torch.load(path, weights_only=True), CHECKPOINT_STEPS, path)
            schema = (
                TableSchema.from_dict(stored["schema"])
                if "schema" in stored
                else TableSchema.from_format1(stored["layout"], stored["dataset"])
            )
            return cls(
                _predictor(stored, path),
                **{name: stored[name] for name in _PLAIN},
                dataset=stored_dataset(stored["dataset"]),
                tail=_unpacked(stored["tail"], tuple(stored["columns"]), schema),
                tail_start=stored["tail"]["start"],
            )
        except UserError:
            raise
        except Exception as error:
            raise UserError(f"{path} is damaged, or is not a checkpoint of varicast.") from error


def load_weights(model: nn.Module, run: str) -> None:
    """Give `model` the weights that were scored in `run`."""
    stored = Checkpoint.load(run)
    weights, own = stored.model.state_dict(), model.state_dict()
    for name in sorted(weights.keys() | own.keys()):
        sizes = [tuple(x[name].shape) if name in x else "absent" for x in (weights, own)]
        if sizes[0] != sizes[1]:
            raise UserError(
                f"The weights of {run} do not fit this model: {name} is {sizes[0]} there and "
                f"{sizes[1]} here. Give the model, sizes and lengths of that run's config.yaml."
            )
    model.load_state_dict(weights)


def _predictor(stored: dict[str, Any], path: Path) -> Predictor:
    options, shape = current_options(stored["model"]), DataShape(**stored["shape"])
    scaler = Scaler(**{name: value.numpy() for name, value in stored["scaler"].items()})
    seed, weights, code = stored["seed"], stored["weights"], _users_code(options)
    try:
        with torch.random.fork_rng(devices=[]):  # the caller's random stream stays as it is
            predictor = Predictor.build(options, shape, scaler, seed)
        predictor.model.eval().load_state_dict(weights)
    except Exception as error:
        if code is None and isinstance(error, UserError):
            raise
        raise UserError(
            f"{path} does not fit today's code of {options['_target_']}. Restore the code that it "
            f"was trained with, or train again. ({describe(error)[:200]})"
        ) from None
    if stored["model_code"] not in (None, code):
        warnings.warn(
            f"The code of {options['_target_']} has changed since this run was trained, so its "
            "forecasts may be wrong. Restore the code, or train again.",
            stacklevel=4,
        )
    return replace(predictor, intervals=Intervals(**stored["intervals"]))


def _users_code(options: dict[str, Any]) -> str | None:
    """A checksum of the model's code from outside the package. Built-in models are migrated."""
    parts = tuple(
        part
        for part in map(locate, targets_in(options))
        if not is_built_in(part)
        and not part.__module__.startswith("torch.")
        and getattr(sys.modules.get(part.__module__), "__file__", None)
    )
    return source_checksum(parts) if parts else None


def row_times(series: Panel) -> NDArray[np.int64]:
    """Each row's time in microseconds on the wall clock; without dates, its number."""
    if series.clock is None:
        return np.arange(len(series))
    return series.clock.as_unit("us").to_numpy().view(np.int64)


def tail_of(series: Panel, start: int, stop: int) -> Panel:
    """Rows of `series`, of which the first has what was carried forward into it."""
    tail = series.rows(start, stop)
    values = tail.values.copy()
    for column in np.flatnonzero(np.isnan(values[0])):
        earlier = series.values[:start, column]
        values[0, column] = next(iter(earlier[~np.isnan(earlier)][-1:]), np.nan)
    return replace(tail, values=values)


def _packed(series: Panel) -> dict[str, Any]:
    packed: dict[str, Any] = {"values": torch.tensor(series.values), "breaks": series.breaks}
    if isinstance(series.times, pd.DatetimeIndex) and series.clock is not None:
        offset = series.times.tz.utcoffset(None) if series.times.tz else None
        # A fixed offset in seconds, a zone's name, or None.
        packed["zone"] = (
            offset.total_seconds()
            if offset is not None
            else series.times.tz and str(series.times.tz)
        )
        for name, times in (("times", series.times), ("clock", series.clock)):
            packed[name] = torch.tensor(times.as_unit("us").astype("int64").to_numpy())
    return packed


def _unpacked(packed: dict[str, Any], columns: tuple[str, ...], schema: TableSchema) -> Panel:
    times = clock = None
    if "times" in packed:
        times, clock = (
            pd.DatetimeIndex(packed[k].numpy().astype("datetime64[us]")) for k in ("times", "clock")
        )
        if (zone := packed["zone"]) is not None:
            zone = zone if isinstance(zone, str) else timezone(timedelta(seconds=zone))
            times = times.tz_localize("UTC").tz_convert(zone)
    return Panel(packed["values"].numpy(), columns, times, clock, packed["breaks"], schema)
