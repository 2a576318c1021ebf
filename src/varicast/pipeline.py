"""A run, stage by stage: split, fit, calibrate, score, save."""

import logging
import math
import time
from collections.abc import Iterator
from contextlib import contextmanager

from omegaconf import OmegaConf
from torch.utils.tensorboard import SummaryWriter

from varicast.config.schema import Settings
from varicast.data.dataset import SplitDataset
from varicast.data.sources import Loaded
from varicast.devices.hardware import precision_on
from varicast.devices.memory import scoring_batch_size
from varicast.devices.probe import Placement
from varicast.errors import UserError
from varicast.evaluation.recorder import WindowRecorder
from varicast.evaluation.scoring import Evaluation, evaluate
from varicast.files import write_text
from varicast.inference.checkpoint import Checkpoint
from varicast.inference.plot import example_figure
from varicast.inference.predictor import Predictor, calibrate
from varicast.layers.fast import fast_layers
from varicast.runs.folder import Record, RunFolder
from varicast.runs.identity import Identity
from varicast.runs.log import logging_to
from varicast.runs.ranks import is_leader
from varicast.training.board import add_figure, add_summary, open_board
from varicast.training.build import placement
from varicast.training.fit import fit, seeded

log = logging.getLogger(__name__)


def run(
    settings: Settings, loaded: Loaded, identity: Identity, folder: RunFolder, *, bar: bool
) -> Record | None:
    """Returns the record. Of several processes, the first scores alone and the rest return None."""
    started = time.perf_counter()
    dataset = SplitDataset(loaded, settings)
    placed = placement(settings)
    with placed.in_use(), seeded(settings.seed), _recording(settings, folder) as board:
        predictor = initialise(settings, dataset)
        dataset.most_scored = _most_scored(predictor, dataset, settings, placed)
        with fast_layers(predictor.model):
            fitted = fit(predictor, dataset, settings, folder, board, bar=bar)
            if board is None:
                return None
            predictor = calibrate(fitted.predictor, dataset.calibration)
            val = evaluate(predictor, dataset.val, held_out=False, loss=fitted.loss, bar=bar)
            _require_finite(val, "validation")
            recorder = WindowRecorder(dataset.test) if dataset.test else None
            test = (
                evaluate(predictor, dataset.test, observer=recorder, bar=bar)
                if dataset.test
                else None
            )
            _require_finite(test, "test")

        Checkpoint.of(predictor, dataset, settings, folder).save(folder.checkpoint)
        if predictor.hooks.forecasts():
            title = f"{settings.choices.model} on {settings.choices.dataset}"
            figure = example_figure(title, predictor, dataset.test or dataset.calibration)
            add_figure(board, figure, folder.plot, fitted.facts["train_steps"])
            if recorder:
                recorder.save(folder.path)
        facts = fitted.facts | {
            "seconds": round(time.perf_counter() - started + fitted.earlier_seconds, 3),
            "step_ms": {"train": fitted.step_ms, "test": (test or val).step_ms},
            "peak_memory_mb": fitted.memory.megabytes,
            "val": val.scores,
            "test": test and test.scores,
            **(test or val).baselines,
            "rows": dataset.rows,
            "variates": dataset.shape.variates,
        }
        add_summary(board, settings, facts)
        log.info("val: %s; test: %s", facts["val"], facts["test"])
    # Last of all, so that a run with a record has everything else.
    record = folder.write(settings, identity, "ok", **facts)
    folder.last_epoch.unlink(missing_ok=True)
    return record


def initialise(settings: Settings, dataset: SplitDataset) -> Predictor:
    """Build the model, and call its `estimate` and `prepare` hooks on the training split."""
    predictor = Predictor.build(settings.model, dataset.shape, dataset.scaler, settings.seed)
    predictor.hooks.estimate(*dataset.training_rows())
    predictor.hooks.prepare(batch for batch, _ in dataset.train.batches())
    return predictor


def _most_scored(
    predictor: Predictor, dataset: SplitDataset, settings: Settings, placed: Placement
) -> int:
    return scoring_batch_size(
        predictor.model,
        dataset.shape,
        max(1, dataset.train_batch_size // len(placed.devices)),
        precision_on(placed.device, settings.precision),
        device_type=placed.device.type,
        most=dataset.calibration.scoring_size(placed.device),
        training_shape=dataset.train_batch_shape,
    )


@contextmanager
def _recording(settings: Settings, folder: RunFolder) -> Iterator[SummaryWriter | None]:
    """Open the run's folder, log and TensorBoard file, in the first process alone."""
    if not is_leader():
        yield None
        return
    config = OmegaConf.to_yaml(settings.model_dump(mode="json"))
    folder.path.mkdir(parents=True, exist_ok=True)
    write_text(folder.config, config)
    try:
        with logging_to(folder.log), open_board(folder.path, config) as board:
            yield board
    finally:
        folder.clear_progress()


def _require_finite(evaluation: Evaluation | None, split: str) -> None:
    if evaluation and not math.isfinite(mse := evaluation.scores["mse"]):
        raise UserError(
            f"The {split} loss is {mse}: training diverged, so there is no score. "
            "Try a lower optimizer.lr."
        )
