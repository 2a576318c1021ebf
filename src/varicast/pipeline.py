"""A run, stage by stage: split, fit, calibrate, score, refit, save."""

import logging
import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import yaml

from varicast.config.schema import Settings
from varicast.data.dataset import SplitDataset
from varicast.data.sources import Loaded
from varicast.data.thinning import thinning_note
from varicast.data.timeline import first_rows_checksum
from varicast.data.windows import Windows
from varicast.devices.hardware import precision_on
from varicast.devices.memory import accumulates_exactly, scoring_batch_size
from varicast.errors import UserError
from varicast.evaluation.breakdown import write_breakdown
from varicast.evaluation.members import Members
from varicast.evaluation.metrics import naive_verdict
from varicast.evaluation.recorder import WindowRecorder
from varicast.evaluation.scoring import Evaluation, Loss, evaluate
from varicast.inference.checkpoint import Checkpoint, load_weights
from varicast.inference.plot import save_example
from varicast.inference.predictor import Predictor, calibrate
from varicast.layers.fast import fast_layers
from varicast.runs.folder import Record, RunFolder
from varicast.runs.identity import Identity
from varicast.runs.log import logging_to
from varicast.runs.ranks import is_leader
from varicast.runs.result import Result, TrainingStats
from varicast.training.fit import Fitted, fit, seeded
from varicast.training.loggers import log_result, open_loggers
from varicast.training.refit import refit, refit_steps
from varicast.training.trainer import placement_of

log = logging.getLogger(__name__)


def run(
    settings: Settings,
    loaded: Loaded,
    identity: Identity,
    folder: RunFolder,
    *,
    bar: bool,
    parts: int = 1,
    members: Members | None = None,
) -> Record | None:
    """Run one job and return its record. Under DDP, rank 0 scores and the others return None.

    Where memory is short, each batch is taken in several `parts`. An ensemble comes with its
    trained `members`.
    """
    started, dataset = time.perf_counter(), SplitDataset(loaded, settings)
    with seeded(settings), recording(settings, identity, folder) as loggers:
        predictor = (
            members.assemble(dataset, settings.seed) if members else initialise(settings, dataset)
        )
        dataset.most_scored = most_scored(predictor, dataset, settings, parts)
        with fast_layers(predictor.model):
            fitted = fit(predictor, dataset, settings, folder, loggers, bar=bar, parts=parts)
            predictor = calibrate(fitted.predictor, dataset.calibration)
            if is_leader():
                val, test = score(predictor, fitted.loss, dataset, settings, folder, bar=bar)
        refitted = refit_on_all_rows(predictor, dataset, settings, fitted.stats, parts, members)
        if not is_leader():
            return None
        if settings.role != "trial":
            save(predictor, refitted, dataset, settings, folder)
            write_breakdown((test or val).breakdown, folder.path)
        result = _result(fitted, val, test, dataset, time.perf_counter() - started)
        if members:
            result["members"] = members.leaderboard(predictor, refitted, dataset, test=bool(test))
            result["notes"] += members.notes
            result["seconds"] = round(time.perf_counter() - started + members.seconds, 3)
        log_result(loggers, result, folder.plot)
    # Last of all, so that a run with a record has everything else.
    baselines = (test or val).baselines
    record = folder.write(folder.record(settings, identity, "ok", **result, **baselines))
    folder.last_epoch.unlink(missing_ok=True)
    return record


def initialise(settings: Settings, dataset: SplitDataset) -> Predictor:
    """Build the model, and call its `estimate` and `prepare` hooks on the training split."""
    predictor = Predictor.build(settings.model, dataset.shape, dataset.scaler, settings.seed)
    # A model without weights, such as the naive one, gets the values as they are.
    learns = bool(predictor.model.state_dict()) and predictor.hooks.forecasts()
    predictor = replace(predictor, conditions_inputs=learns and dataset.is_users_file)
    if settings.ckpt_path:
        load_weights(predictor.model, settings.ckpt_path)
    predictor.hooks.estimate(*dataset.training_rows())
    predictor.hooks.fit_windows(dataset.draw)
    if not settings.ckpt_path:  # it would overwrite those weights
        predictor.hooks.prepare(batch for batch, _ in dataset.train.batches())
    return predictor


def score(
    predictor: Predictor,
    loss: Loss,
    dataset: SplitDataset,
    settings: Settings,
    folder: RunFolder,
    *,
    bar: bool,
) -> tuple[Evaluation, Evaluation | None]:
    """Score the validation split, and the test split unless there is none or this is a trial."""
    windows = None if settings.role == "trial" else dataset.test
    val = evaluate(
        predictor, dataset.val, held_out=False, baselines=not windows, loss=loss, bar=bar
    )
    require_finite(val, "validation")
    if not windows:
        return val, None
    recorder = WindowRecorder(windows)  # reports compare models window by window
    test = evaluate(predictor, windows, observer=recorder, bar=bar)
    require_finite(test, "test")
    if predictor.hooks.forecasts():
        recorder.save(folder.path, recorder.history(test.covered))
    return val, test


def refit_on_all_rows(
    predictor: Predictor,
    dataset: SplitDataset,
    settings: Settings,
    stats: TrainingStats,
    parts: int,
    members: Members | None,
) -> Predictor | None:
    """The predictor that `forecast` serves. None if the run does not refit, or has no weights."""
    if not (settings.refit and settings.role != "trial" and predictor.model.state_dict()):
        return None
    if members:
        return members.refit(predictor, dataset)
    whole = dataset.with_all_rows(seen_until=dataset.splits["train"].stops)
    return refit(predictor, whole, settings, refit_steps(stats), parts=parts)


def save(
    predictor: Predictor,
    refitted: Predictor | None,
    dataset: SplitDataset,
    settings: Settings,
    folder: RunFolder,
) -> None:
    Checkpoint.of(predictor, refitted, dataset, settings, folder).save(folder.checkpoint)
    if predictor.memo and settings.role == "member":
        predictor.memo.save(folder.forecasts)
    if predictor.hooks.forecasts():
        save_plot(predictor, dataset.test or dataset.calibration, settings, folder)


def save_plot(
    predictor: Predictor, windows: Windows, settings: Settings, folder: RunFolder
) -> None:
    title = f"{settings.choices.model} on {settings.choices.dataset}"
    save_example(title, predictor, windows, folder.plot)


def most_scored(predictor: Predictor, dataset: SplitDataset, settings: Settings, parts: int) -> int:
    """The largest scoring batch that needs no more memory than training does."""
    if parts > 1 and not accumulates_exactly(predictor.model):
        raise UserError(
            f"batch_size={settings.batch_size} does not fit in memory, and smaller batches would "
            "change this model's updates. Lower it."
        )
    placed = placement_of(settings)
    return scoring_batch_size(
        predictor.model,
        dataset.shape,
        max(1, dataset.train_batch_size // len(placed.devices) // parts),
        precision_on(placed.device, settings.precision),
        device_type=placed.device.type,
        most=max(1, dataset.calibration.scoring_size(placed.device) // parts),
        training_shape=dataset.train_batch_shape,
    )


def _result(
    fitted: Fitted, val: Evaluation, test: Evaluation | None, dataset: SplitDataset, seconds: float
) -> Result:
    log.info("val: %s; test: %s", val.scores, test and test.scores)
    return {
        **fitted.stats,
        "notes": [
            *fitted.stats["notes"],
            *([thinning_note(dataset.max_windows)] if dataset.max_windows else []),
            *naive_verdict((test or val).scores, (test or val).baselines),
        ],
        "seconds": round(seconds + fitted.earlier_seconds, 3),
        "step_ms": {"train": fitted.step_ms, "test": (test or val).step_ms},
        "peak_memory_mb": fitted.memory.megabytes,
        "val": val.scores,
        "test": test.scores if test else None,
        "max_windows": dataset.max_windows,
        "rows": dataset.rows,
        "first_rows": first_rows_checksum(dataset.series),
        "variates": dataset.shape.variates,
    }


@contextmanager
def recording(settings: Settings, identity: Identity, folder: RunFolder) -> Iterator[list[Any]]:
    """Open the run's folder, its log and its loggers, in the first process alone."""
    if not is_leader():
        yield []
        return
    folder.start(
        identity.id,
        yaml.safe_dump(settings.model_dump(mode="json"), sort_keys=False, allow_unicode=True),
    )
    try:
        with logging_to(folder.log), open_loggers(settings, folder) as loggers:
            yield loggers
    finally:
        folder.clear_progress()


def require_finite(evaluation: Evaluation, split: str) -> None:
    if not math.isfinite(mse := evaluation.scores["mse"]):
        raise UserError(
            f"The {split} loss is {mse}: training diverged, so there is no score. "
            "Try a lower optimizer.lr."
        )
