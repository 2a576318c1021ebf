"""An update, stage by stage: score the new rows, calibrate on them, learn from them, save."""

import copy
import logging
import time
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from varicast import pipeline
from varicast.config.schema import Settings
from varicast.data.dataset import SplitDataset
from varicast.data.sources import Loaded
from varicast.data.timeline import first_rows_checksum
from varicast.devices.hardware import PeakMemory
from varicast.errors import UserError
from varicast.evaluation.breakdown import write_breakdown
from varicast.evaluation.drift import drift_verdict, recorded_history
from varicast.evaluation.held_out import at_most_max_windows, windows_between
from varicast.evaluation.members import Members
from varicast.evaluation.recorder import WindowRecorder
from varicast.evaluation.scoring import all_of, evaluate
from varicast.inference.checkpoint import Checkpoint
from varicast.inference.growth import change_besides_growth, first_new_rows, last_times, times_in
from varicast.runs.folder import Record, RunFolder
from varicast.runs.identity import Identity
from varicast.runs.ranks import is_leader
from varicast.runs.result import Result, TrainingStats
from varicast.training.fit import seeded
from varicast.training.loggers import log_result
from varicast.training.trainer import placement_of
from varicast.updating.learning import NewErrors, Recipe, learn

log = logging.getLogger(__name__)


def load_if_compatible(run: Path) -> Checkpoint | None:
    """The run's checkpoint, or None if it is damaged or the model's code has changed."""
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "The code of")
        try:
            return Checkpoint.load(run)
        except UserError:
            return None


def has_nothing_new(stored: Checkpoint, dataset: SplitDataset) -> bool:
    if change_besides_growth(stored, dataset):
        return False
    return not (first_new_rows(stored, dataset.series) < dataset.ends).any()


def run(
    settings: Settings,
    loaded: Loaded,
    identity: Identity,
    folder: RunFolder,
    *,
    stored: Checkpoint | None,
    dataset: SplitDataset,
    bar: bool,
    parts: int,
    members: Sequence[Settings],
    train_members: Callable[[], Members | None],
) -> Record | None:
    """Like `pipeline.run`, from the run in `settings.update`. If need be it trains afresh.

    `stored` is that run's checkpoint, if it loads. `members` are those of an ensemble.
    """
    started, earlier = time.perf_counter(), RunFolder(Path(str(settings.update)))
    if (before := earlier.finished()) is None:
        raise UserError(f"update: {earlier.path} is no longer a finished run.")
    dataset = copy.copy(dataset)  # it gets the earlier run's scaler
    trained_rows = before.get("update", {}).get("trained_rows", before["rows"])
    reason = _reason_to_retrain(stored, dataset, settings, trained_rows)
    if stored and not reason:
        firsts = np.minimum(first_new_rows(stored, dataset.series), dataset.ends)
        stored = _on_grown_file(stored, dataset, settings, folder)
        unseen = windows_between(stored, dataset.series, firsts, dataset.ends)
        unseen = at_most_max_windows(stored, unseen)
        reason = None if len(unseen) else "the new rows are too few to score"
    if reason or not stored:
        record = pipeline.run(
            settings, loaded, identity, folder, bar=bar, parts=parts, members=train_members()
        )
        notes = [f"Trained afresh, because {reason}.", *(record or {}).get("notes", ())]
        lineage = {"from": before["id"], "afresh": True}
        return record and folder.write(record | {"update": lineage, "notes": notes})

    device, history = placement_of(settings).device, recorded_history(earlier.path)
    with seeded(settings), pipeline.recording(settings, identity, folder) as loggers:
        memory, scored = PeakMemory(device), stored.predictor.to(device)
        dataset.most_scored = pipeline.most_scored(scored, dataset, settings, parts)
        unseen = replace(unseen, most_scored=dataset.most_scored)
        recorder, errors = WindowRecorder(unseen), NewErrors(scored, unseen)
        test = evaluate(scored, unseen, observer=all_of(recorder, errors), bar=bar)
        pipeline.require_finite(test, "new rows'")
        recipe = Recipe.of(settings, before, members)
        served = learn(errors.recalibrated(), dataset, recipe, firsts, dataset.ends, parts=parts)
        if not is_leader():
            return None
        refitted = served if served.model is not scored.model else None
        replace(stored, refitted=refitted, rescaled=served.intervals).save(folder.checkpoint)
        pipeline.save_plot(scored, unseen, settings, folder)
        recorder.save(folder.path, history)
        write_breakdown(test.breakdown, folder.path)
        drift = drift_verdict(history, recorder.history(test.covered), dataset.shape)
        inherited = (*TrainingStats.__annotations__, "val", "max_windows", "members")
        kept: Any = {key: before[key] for key in inherited if key in before}
        result: Result = kept | {
            "notes": [drift["message"]] * drift["drifted"],
            "seconds": round(time.perf_counter() - started, 3),
            "step_ms": {"train": None, "test": test.step_ms},
            "peak_memory_mb": memory.megabytes,
            "test": test.scores,
            "rows": dataset.rows,
            "first_rows": first_rows_checksum(dataset.series),
            "variates": dataset.shape.variates,
        }
        log.info("new rows: %s", test.scores)
        log_result(loggers, result, folder.plot)
    steps = sum(each.update_steps for each in (recipe, *recipe.members.values()))
    lineage = {"from": before["id"], "afresh": False, "trained_rows": trained_rows}
    lineage |= {"new_rows": int((dataset.ends - firsts).sum()), "steps": steps, "drift": drift}
    # Last of all: until it is there, the output folder stands for the earlier run.
    facts = {**result, **test.baselines, "update": lineage}
    return folder.write(folder.record(settings, identity, "ok", **facts))


def _reason_to_retrain(
    stored: Checkpoint | None, dataset: SplitDataset, settings: Settings, trained_rows: int
) -> str | None:
    if stored is None:
        return "the model's code has changed"
    if not stored.predictor.hooks.forecasts() or settings.sampling.variates < 1:
        return "this kind of run cannot be continued"
    if dataset.rows > 2 * trained_rows:
        return "the file has more than doubled since the last full training"
    return change_besides_growth(stored, dataset)


def _on_grown_file(
    stored: Checkpoint, dataset: SplitDataset, settings: Settings, folder: RunFolder
) -> Checkpoint:
    """A checkpoint for the grown file, which scores the served weights on the new rows alone."""
    served, panel = stored.served, dataset.series
    dataset.scaler = served.scaler.reordered(stored.series_indices(panel), dataset.shape.variates)
    grown = Checkpoint.of(replace(served, scaler=dataset.scaler), None, dataset, settings, folder)
    return replace(grown, fitted_until=times_in(panel, stored, last_times(stored)))
