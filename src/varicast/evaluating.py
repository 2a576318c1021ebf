"""What `varicast evaluate` and `varicast.evaluate` do. Only a refit imports Lightning."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from varicast.data.dataset import SplitDataset
from varicast.data.sources import load
from varicast.errors import UserError
from varicast.evaluation.backtest import score_windows
from varicast.evaluation.drift import drift_verdict, recorded_history
from varicast.evaluation.held_out import held_out_windows, windows_since_training
from varicast.evaluation.origins import OriginScores, strided
from varicast.evaluation.recorder import WindowRecorder
from varicast.evaluation.transfer import transferred
from varicast.inference.checkpoint import Checkpoint
from varicast.inference.forecaster import Data, Forecaster
from varicast.io.outputs import table_writer
from varicast.reporting.backtest import backtest_figure
from varicast.reporting.pictures import CREATOR, save_figure

TABLES = ("by_origin", "by_step", "by_series")


@dataclass(frozen=True)
class Request:
    data: Data | None
    options: dict[str, Any]
    """How `data` is read."""
    transfer: Sequence[str]
    """Overrides that name another dataset."""
    out: Path | None
    all_windows: bool
    force: bool
    drift: bool
    stride: int | None
    origins: int | None
    refit: int
    """At every so many origins; 0 for never."""
    bar: bool = False

    @property
    def is_rolling(self) -> bool:
        return bool(self.stride or self.origins or self.refit)

    def __post_init__(self) -> None:
        for name, least in (("stride", 1), ("origins", 1), ("refit", 0)):
            if (count := getattr(self, name)) is not None and count < least:
                raise UserError(f"--{name} {count} is not valid: give a count from 1.")
        if self.data is None and (self.options or self.all_windows):
            word = next((f"dataset.{key}" for key in self.options), "--all-windows")
            raise UserError(f"{word} is for --data, which is not given.")
        given = {
            "--data": self.data is not None,
            "dataset=": self.transfer,
            "--all-windows": self.all_windows,
            "--drift": self.drift,
            "--refit": self.refit,
            "--stride or --origins": self.stride or self.origins,
        }
        clashes = {
            "--drift": ("dataset=", "--all-windows", "--refit", "--stride or --origins"),
            "dataset=": ("--data", "--refit"),
            "--refit": ("--all-windows",),
        }
        for flag, others in clashes.items():
            if given[flag] and (other := next(filter(given.get, others), None)):
                raise UserError(f"{flag} does not go with {other}. Drop one of them.")


def evaluate_run(stored: Checkpoint, request: Request) -> dict[str, Any]:
    """The scores, with the run's `model` and `folder`, and the `split` that they are of."""
    assert stored.path
    folder, data, notes = stored.path.parent, request.data, list[str]()
    split = data.name if isinstance(data, Path) else "held out"
    if data is None and not request.transfer and (request.drift or request.is_rolling):
        data = Forecaster(stored).changed_file()[0]
    if request.is_rolling:  # the stride does the thinning
        stored = replace(stored, dataset=stored.dataset.model_copy(update={"max_windows": None}))
    more: dict[str, Any] = {}
    if request.transfer:
        split, dataset = _other_dataset(stored, request.transfer)
        stored, windows = transferred(stored, dataset, split)
        notes += dataset.notes
    elif request.drift:
        stored, split = replace(stored, predictor=stored.served), "new rows"
        recorded = recorded_history(folder)
        windows = windows_since_training(stored, data, notes, **request.options)
        more["observer"] = recorder = WindowRecorder(windows)
    else:
        told = notes if data is request.data else []  # the run's own file needs no explaining
        windows = held_out_windows(
            stored, data, told, all_windows=request.all_windows, **request.options
        )
    if request.is_rolling:
        windows = strided(windows, request.stride or stored.shape.pred_len, request.origins)
        more["observer"] = by = OriginScores(windows)
    if request.refit:
        from varicast.sweeps.update import refit_arguments

        more |= refit_arguments(stored, request.refit, bar=request.bar)
    scores, found = score_windows(
        stored, windows, notes, request.out, force=request.force, bar=request.bar, **more
    )
    if request.drift:
        scores["drift"] = drift_verdict(recorded, recorder.history(found.covered), stored.shape)
    if request.is_rolling:
        scores |= {"by_origin": by.by_origin(found.covered), "by_step": by.by_step()}
        if (count := len(scores["by_origin"])) < (request.origins or 0):
            notes.append(f"Only {count} origin(s) fit after the rows that the run has seen.")
        scores["plot"] = str(_write_backtest(scores, folder, request))
    return {"model": stored.name, "folder": str(folder), "split": split, **scores}


def _other_dataset(stored: Checkpoint, overrides: Sequence[str]) -> tuple[str, SplitDataset]:
    from varicast.config.composer import Composer
    from varicast.config.overrides import quoted

    shape = stored.shape
    features = "MS" if shape.targets else "S" if shape.variates == 1 else "M"
    task = [f"seq_len={shape.seq_len}", f"pred_len={shape.pred_len}", f"features={features}"]
    is_here = stored.data_dir and Path(stored.data_dir).expanduser().is_dir()
    place = [f"data_dir={quoted(str(stored.data_dir))}"] if is_here else []
    if "dataset=csv" in overrides:
        raise UserError("dataset= names a benchmark here. For a file of your own, use --data.")
    [job] = Composer.open().jobs(["model=naive", *task, *place, *overrides])
    settings = job.settings.model_copy(update={"batch_size": stored.batch_size})
    loaded = load(settings.dataset, settings.data_folder)
    same_file = loaded.checksum and loaded.checksum == stored.data_checksum
    if same_file and (stored.rescaled or settings.dataset.split != stored.dataset.split):
        raise UserError(
            f"The run was trained on the file of {settings.choices.dataset}, under another split, "
            "so it has seen that test split. Drop dataset=."
        )
    return settings.choices.dataset, SplitDataset(loaded, settings)


def _write_backtest(scores: dict[str, Any], run: Path, request: Request) -> Path:
    """Write the tables and the plot into `out` if that is a folder, or else beside the run."""
    given = request.out if request.out and request.out.is_dir() else None
    folder, force = given or run / "backtest", request.force or not given
    plot = folder / "backtest.png"
    if plot.is_file() and not force and CREATOR.encode() not in plot.read_bytes():
        raise UserError(f"{plot} exists, and is not an earlier plot. Add --force to replace it.")
    for name in TABLES:
        with table_writer(folder / f"{name}.csv", force=force) as write:
            write(scores[name])
    save_figure(backtest_figure(scores), plot)
    return plot
