"""`best.ckpt`: all that a forecast needs, in types that load with `weights_only=True`."""

import io
import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from datetime import timedelta, timezone
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from varicast.batch import DataShape
from varicast.config.schema import DatasetConfig, Settings, data_folder
from varicast.config.stored import stored_dataset
from varicast.data.scaler import Floats, Scaler
from varicast.data.timeline import Rows, never_negative, row_times, series_numbers
from varicast.errors import UserError, describe
from varicast.files import atomic_write, file_checksum, is_intact_archive
from varicast.host import exclusive
from varicast.inference.intervals import Intervals
from varicast.inference.phase import mean_season
from varicast.inference.predictor import Predictor
from varicast.inference.recent import Recent, recent_rows
from varicast.inference.targets import is_built_in, locate, targets_in
from varicast.io.panel import Panel
from varicast.io.schema import TableSchema
from varicast.runs.code import source_checksum
from varicast.runs.folder import RunFolder
from varicast.runs.migrate import CHECKPOINT_FORMAT, CHECKPOINT_STEPS, current_options, migrate

if TYPE_CHECKING:
    from varicast.data.dataset import SplitDataset

NEVER = np.iinfo(np.int64).min
"""In `fitted_until`, for a series of which no row was fitted."""

# Fields that are stored as they are.
_PLAIN = (
    "name",
    "batch_size",
    "cpu_only",
    "data_dir",
    "data_checksum",
    "data_from_run",
)


@dataclass(frozen=True)
class Checkpoint:
    """A predictor, and what it takes to read new data for it and to score it again."""

    predictor: Predictor
    """With the weights that were scored."""
    refitted: Predictor | None
    """With weights that have learned from every row. No score may come from them."""
    name: str
    """Of the model's config file."""
    batch_size: int
    cpu_only: bool
    dataset: DatasetConfig
    data_dir: str | None
    data_checksum: str | None
    data_from_run: str | None
    """The path of a user's file from the folder that holds the run, by way of the run's own."""
    fitted_until: Rows
    """For each series, the `row_times` of the last row that was fitted or validated on."""
    tail: Recent
    """The last rows of the training file. Its columns are the variates, then the covariates."""
    season: Floats | None
    """For data without times, its `mean_season`."""
    non_negative: NDArray[np.bool_] | None
    """[S, targets]: which were never below zero in the training file. None for no floor."""
    rescaled: Intervals | None = None
    """For an update: the served intervals, which have seen the rows that it was scored on."""
    path: Path | None = None
    """Where it was loaded from."""

    @cached_property
    def served(self) -> Predictor:
        predictor = self.refitted or self.predictor
        return replace(predictor, intervals=self.rescaled) if self.rescaled else predictor

    def floored(self, panel: Panel) -> NDArray[np.bool_] | bool:
        """Which targets of the panel's series may keep a floor at zero."""
        if self.non_negative is None:
            return False
        known = self.series_indices(panel)
        return self.non_negative[known] | (known < 0)[:, None]

    @property
    def model(self) -> nn.Module:
        return self.predictor.model

    @property
    def shape(self) -> DataShape:
        return self.predictor.shape

    @property
    def targets(self) -> list[str]:
        return [self.tail.series.columns[index] for index in self.shape.scored]

    def series_indices(self, panel: Panel) -> Rows:
        """The index of each of the panel's series among the training file's, or -1."""
        return series_numbers(panel, self.tail.series)

    def data_paths(self) -> list[Path]:
        """Where the run's data file may lie: where it moved to with the run, and where it was."""
        if self.dataset.source == "benchmark":
            return [data_folder(self.data_dir) / self.dataset.path]
        if self.dataset.source != "table":
            return []
        paths = [Path(self.dataset.path).expanduser()]
        if self.path and self.data_from_run:
            folder = self.path.resolve().parent
            if Path(self.data_from_run).parts[0] == folder.name:
                paths.insert(0, (folder.parent / self.data_from_run).resolve())
        return paths

    def data_file(self) -> Path | None:
        return next((path for path in self.data_paths() if path.is_file()), None)

    def as_output(self, out: Path, data: Path | None) -> Path:
        """Refuse an output path that is an input. A moved training file is told by its checksum."""
        out = out.expanduser()
        if ".." in out.parts:  # it may pass through a folder that does not exist yet
            out = out.resolve()
        inputs = [path.expanduser() for path in (data, self.path, *self.data_paths()) if path]
        if out.is_file() and (
            any(path.exists() and out.samefile(path) for path in inputs)
            or file_checksum(out) == self.data_checksum
        ):
            raise UserError(f"--out {out} would overwrite the data. Name another file.")
        return out

    @contextmanager
    def blaming_edited_code(self) -> Iterator[None]:
        """Turn an error in a user's model, which worked in training, into one line."""
        try:
            yield
        except (UserError, OSError):
            raise
        except Exception as error:
            if _user_code_checksum(self.predictor.options) is None:
                raise
            raise _code_mismatch(self.path, self.predictor.options, error) from error

    @classmethod
    def of(
        cls,
        predictor: Predictor,
        refitted: Predictor | None,
        data: "SplitDataset",
        settings: Settings,
        folder: RunFolder,
    ) -> Self:
        dataset, from_run = settings.dataset, None
        if dataset.source == "table":
            path = Path(dataset.path).expanduser()
            with suppress(ValueError):  # Windows has no path from one drive to another
                if not path.is_absolute():
                    relative = os.path.relpath(path.resolve(), folder.path.resolve())
                    from_run = Path(folder.path.name, relative).as_posix()
            dataset = dataset.model_copy(update={"path": str(path.absolute())})
        panel, shape, stops, season = data.series, data.shape, data.splits["val"].stops, None
        if panel.times is None and shape.period > 1:
            rows = predictor.scaler.apply(panel.values[: data.splits["train"].stops[0]])
            season = mean_season(rows[:, : shape.variates], 0, shape.period)
        return cls(
            predictor,
            refitted,
            name=settings.choices.model,
            batch_size=settings.batch_size,
            cpu_only=settings.trainer.get("accelerator") == "cpu",
            dataset=dataset,
            data_dir=settings.data_dir,
            data_checksum=data.checksum,
            data_from_run=from_run,
            fitted_until=np.where(stops > panel.offsets[:-1], row_times(panel, stops - 1), NEVER),
            tail=recent_rows(Recent(panel, data.ends, np.zeros_like(data.ends)), shape),
            season=season,
            non_negative=never_negative(panel, shape.scored) if data.non_negative else None,
        )

    def save(self, path: Path) -> None:
        predictor = self.predictor
        contents = {
            "format": CHECKPOINT_FORMAT,
            **{name: getattr(self, name) for name in _PLAIN},
            "model": predictor.options,
            "model_code": _user_code_checksum(predictor.options),
            "weights": _weights(predictor),
            "refitted_weights": self.refitted and _weights(self.refitted),
            "non_negative": None if self.non_negative is None else torch.tensor(self.non_negative),
            "shape": asdict(self.shape),
            "seed": predictor.seed,
            "conditions_inputs": predictor.conditions_inputs,
            "scaler": {name: torch.tensor(x) for name, x in asdict(predictor.scaler).items()},
            "intervals": predictor.intervals and asdict(predictor.intervals),
            "rescaled_intervals": self.rescaled and asdict(self.rescaled),
            "dataset": self.dataset.model_dump(mode="json"),
            "columns": list(self.tail.series.columns),
            "targets": self.targets,
            "freq": self.tail.series.schema.freq,
            "schema": self.tail.series.schema.to_dict(),
            "tail": _packed(self.tail),
            "fitted_until": torch.tensor(self.fitted_until),
            "season": None if self.season is None else torch.tensor(self.season),
        }
        torch.save(contents, archive := io.BytesIO())  # it would hide the error of a full disk
        with atomic_write(path) as file:
            file.write(archive.getbuffer())

    @classmethod
    @exclusive()
    def load(cls, run: str | os.PathLike[str]) -> Self:
        """`run` is a run's folder, its `best.ckpt` from anywhere, or an output folder."""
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
            predictor, refitted = _predictor(stored, path), None
            if stored["refitted_weights"] is not None:
                refitted = predictor.copy()
                refitted.model.load_state_dict(stored["refitted_weights"])
            floors, rescaled = stored["non_negative"], stored.get("rescaled_intervals")
            tail = _unpacked(stored["tail"], tuple(stored["columns"]), schema)
            return cls(
                predictor,
                refitted,
                non_negative=None if floors is None else floors.numpy(),
                **{name: stored[name] for name in _PLAIN},
                dataset=stored_dataset(stored["dataset"]),
                fitted_until=np.asarray(stored["fitted_until"]),
                tail=tail,
                season=_season(stored["season"], predictor, tail),
                rescaled=rescaled and Intervals(**rescaled),
                path=path,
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


def _weights(predictor: Predictor) -> dict[str, Any]:
    weights = predictor.model.state_dict().items()
    return {name: value.cpu() if isinstance(value, Tensor) else value for name, value in weights}


def _predictor(stored: dict[str, Any], path: Path) -> Predictor:
    options, shape = current_options(stored["model"]), DataShape(**stored["shape"])
    scaler = Scaler(**{name: value.numpy() for name, value in stored["scaler"].items()})
    seed, weights, code = stored["seed"], stored["weights"], _user_code_checksum(options)
    try:
        with torch.random.fork_rng(devices=[]):  # the caller's random stream stays as it is
            predictor = Predictor.build(options, shape, scaler, seed)
        predictor.model.eval().load_state_dict(weights)
    except Exception as error:
        if code is None and isinstance(error, UserError):
            raise
        raise _code_mismatch(path, options, error) from None
    if stored["model_code"] not in (None, code):
        warnings.warn(
            f"The code of {options['_target_']} has changed since this run was trained, so its "
            "forecasts may be wrong. Restore the code, or train again.",
            stacklevel=4,
        )
    return replace(
        predictor,
        intervals=Intervals(**stored["intervals"]),
        conditions_inputs=stored["conditions_inputs"],
    )


def _user_code_checksum(options: dict[str, Any]) -> str | None:
    """A checksum of the model's code from outside the package. Built-in models are migrated."""
    parts = tuple(
        part
        for part in map(locate, targets_in(options))
        if not is_built_in(part)
        and not part.__module__.startswith("torch.")
        and getattr(sys.modules.get(part.__module__), "__file__", None)
    )
    return source_checksum(parts) if parts else None


def _code_mismatch(path: Path | None, options: dict[str, Any], error: Exception) -> UserError:
    return UserError(
        f"{path} does not fit today's code of {options['_target_']}. Restore the code that it was "
        f"trained with, or train again. ({describe(error)[:200]})"
    )


def _season(stored: Tensor | None, predictor: Predictor, tail: Recent) -> Floats | None:
    """The stored mean season. Format 1 has none, so it is computed from the last rows."""
    shape = predictor.shape
    if stored is not None or tail.series.times is not None or shape.period == 1:
        return None if stored is None else stored.numpy()
    rows = predictor.scaler.apply(tail.series.values)[: tail.ends[0], : shape.variates]
    return mean_season(rows, int(tail.first_rows[0]), shape.period)


def _packed(tail: Recent) -> dict[str, Any]:
    series = tail.series
    arrays = {"values": series.values, "offsets": series.offsets}
    arrays |= {"ends": tail.ends, "first_rows": tail.first_rows}
    packed: dict[str, Any] = {"breaks": series.breaks}
    packed |= {"ids": series.ids.to_dict("list"), "static": series.static.to_dict("list")}
    if isinstance(series.times, pd.DatetimeIndex) and series.clock is not None:
        offset = series.times.tz.utcoffset(None) if series.times.tz else None
        # A fixed offset in seconds, a zone's name, or None.
        packed["zone"] = (
            offset.total_seconds()
            if offset is not None
            else series.times.tz and str(series.times.tz)
        )
        for name, times in (("times", series.times), ("clock", series.local_times)):
            if times is not None:
                arrays[name] = times.as_unit("us").astype("int64").to_numpy()
    elif series.times is not None:
        arrays["times"] = series.times.to_numpy()
    return packed | {name: torch.tensor(array) for name, array in arrays.items()}


def _unpacked(packed: dict[str, Any], columns: tuple[str, ...], schema: TableSchema) -> Recent:
    values, offsets, ends, first_rows = (
        np.asarray(packed[name]) for name in ("values", "offsets", "ends", "first_rows")
    )
    times = pd.Index(packed["times"].numpy(), copy=False) if "times" in packed else None
    clock = None
    if "zone" in packed:
        times = pd.DatetimeIndex(packed["times"].numpy().view("datetime64[us]"), copy=False)
        if "clock" in packed:
            clock = pd.DatetimeIndex(packed["clock"].numpy().view("datetime64[us]"))
        if (zone := packed["zone"]) is not None:
            zone = zone if isinstance(zone, str) else timezone(timedelta(seconds=zone))
            times = times.tz_localize("UTC").tz_convert(zone)
    ids, static = (pd.DataFrame(packed[name], index=range(len(ends))) for name in ("ids", "static"))
    series = Panel(values, columns, times, clock, packed["breaks"], schema, offsets, ids, static)
    return Recent(series, ends, first_rows)
