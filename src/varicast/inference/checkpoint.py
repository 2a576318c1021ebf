"""`best.ckpt`: all that a forecast needs, in types that load with `weights_only=True`."""

import pickle
from dataclasses import asdict, dataclass, replace
from datetime import timedelta, timezone
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from torch import nn

from varicast.batch import DataShape
from varicast.config.schema import Settings
from varicast.data.scaler import Scaler
from varicast.errors import UserError
from varicast.files import written_whole
from varicast.inference.intervals import Intervals
from varicast.inference.model import build_model
from varicast.io.panel import Panel
from varicast.io.schema import TableSchema

FORMAT = 1


@dataclass(frozen=True)
class Checkpoint:
    settings: Settings
    shape: DataShape
    model: nn.Module
    scaler: Scaler
    intervals: Intervals
    tail: Panel
    """The last rows of the training file. Its columns are the variates, then the covariates."""
    tail_start: int
    """The row of that file at which they begin."""
    data_checksum: str | None

    @property
    def targets(self) -> list[str]:
        return [self.tail.columns[index] for index in self.shape.scored]

    def save(self, path: Path) -> None:
        settings = self.settings.model_dump(mode="json")
        if self.settings.dataset.source == "table":  # so that it is found from any folder
            settings["dataset"]["path"] = str(
                Path(settings["dataset"]["path"]).expanduser().absolute()
            )
        contents = {
            "format": FORMAT,
            "settings": settings,
            "shape": asdict(self.shape),
            "weights": {name: value.cpu() for name, value in self.model.state_dict().items()},
            "columns": list(self.tail.columns),
            "targets": self.targets,
            "scaler": {name: torch.tensor(value) for name, value in asdict(self.scaler).items()},
            "freq": self.tail.schema.freq,
            "schema": self.tail.schema.to_dict(),
            "intervals": asdict(self.intervals),
            "tail": _packed(self.tail) | {"start": self.tail_start},
            "data_checksum": self.data_checksum,
        }
        with written_whole(path) as file:
            torch.save(contents, file)

    @classmethod
    def load(cls, path: Path) -> Self:
        try:
            stored = torch.load(path, weights_only=True)
            newer = stored["format"] > FORMAT
        except FileNotFoundError:
            raise UserError(f"There is no {path}. Name the folder of a finished run.") from None
        except (OSError, RuntimeError, EOFError, LookupError, TypeError, pickle.UnpicklingError):
            raise UserError(f"{path} is damaged, or is not a checkpoint of varicast.") from None
        if newer:
            raise UserError(f"{path} is from a newer varicast. Upgrade to read it.")
        settings, shape = Settings.model_validate(stored["settings"]), DataShape(**stored["shape"])
        with torch.random.fork_rng(devices=[]):  # the caller's random stream stays as it is
            model = build_model(settings.model, shape)
        model.load_state_dict(stored["weights"])
        schema = (
            TableSchema.from_dict(stored["schema"])
            if "schema" in stored
            else TableSchema.from_format1(stored["layout"], stored["settings"]["dataset"])
        )
        tail = _unpacked(stored["tail"], tuple(stored["columns"]), schema)
        scaler = Scaler(**{name: value.numpy() for name, value in stored["scaler"].items()})
        intervals = Intervals(**stored["intervals"])
        start, checksum = stored["tail"]["start"], stored["data_checksum"]
        return cls(settings, shape, model.eval(), scaler, intervals, tail, start, checksum)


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
