"""Give Lightning's loggers a run's hyper-parameters, its scores and its plot."""

import textwrap
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from io import BytesIO
from pathlib import Path
from typing import Any

from filelock import FileLock
from PIL import Image
from pytorch_lightning.loggers import Logger, MLFlowLogger, TensorBoardLogger, WandbLogger
from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary
from torch.utils.tensorboard.summary import hparams

from varicast.config.checks import flattened
from varicast.config.schema import Settings
from varicast.runs.folder import RunFolder
from varicast.runs.identity import hashed_config
from varicast.runs.result import Result
from varicast.training.components import instantiate, named_nodes


def _events(logger: TensorBoardLogger) -> Any:
    return logger.experiment._get_file_writer()  # as Lightning does: it reopens a closed file


class SweepTensorBoardLogger(TensorBoardLogger):
    """Writes into `save_dir` itself, and lets the HParams tab show the keys of every run."""

    def __init__(self, save_dir: str, **options: Any) -> None:
        super().__init__(save_dir, name="", version="", default_hp_metric=False, **options)
        self._has_started = False

    @property
    def log_dir(self) -> str:
        return self.save_dir  # Lightning would expand a `$` in a folder's name

    def log_hyperparams(self, params: Any, *_: Any, **__: Any) -> None:
        # Without the summary that lists one run's keys, TensorBoard takes those of all runs.
        _one_runs_keys, start, _end = hparams(dict(params), {})
        _events(self).add_summary(start)

    def log_metrics(self, metrics: Mapping[str, float], step: int | None = None) -> None:
        if not self._has_started:  # TensorBoard drops what an interrupted attempt drew from here on
            self._has_started = True
            event = Event(session_log=SessionLog(status=SessionLog.START))
            _events(self).add_event(event, max(1, step or 0))
        super().log_metrics(metrics, step)

    def save(self) -> None:
        """The writer flushes by itself, and `config.yaml` stands for `hparams.yaml`."""


@contextmanager
def open_loggers(settings: Settings, folder: RunFolder) -> Iterator[list[Logger]]:
    loggers, status = [], "failed"
    try:
        for key, node in named_nodes(settings, "logger"):
            unnamed = {
                name: folder.path.name
                for name in ("name", "run_name")
                if node.get(name, "") is None
            }
            # MLflow makes its database and its experiment on first use, which runs would race for.
            in_turn = node["_target_"].endswith("MLFlowLogger")
            with FileLock(folder.path.parent / ".locks/mlflow") if in_turn else nullcontext():
                loggers.append(logger := instantiate(key, node | unnamed, folder.path))
                logger.log_hyperparams(_hyperparameters(settings))
            if isinstance(logger, TensorBoardLogger):  # indented, so that Markdown leaves it alone
                text = textwrap.indent(folder.config.read_text("utf-8"), "    ")
                logger.experiment.add_text("config", text)
        yield loggers
        status = "success"
    finally:
        for logger in loggers:
            logger.finalize(status)
            if isinstance(logger, WandbLogger):  # or the next run would go on in this one
                logger.experiment.finish(exit_code=int(status == "failed"))


def _hyperparameters(settings: Settings) -> dict[str, Any]:
    """Every key that can be swept, as it is typed. A config group has its option's name."""
    config = hashed_config(settings)
    config |= {
        name: config["model"].pop(name, None) for name in ("attention", "ablation", "inverted")
    }
    config["dataset"]["path"] = getattr(settings.dataset, "path", None)
    flat = flattened({key: x for key, x in config.items() if key != "choices"})
    flat |= settings.choices.model_dump(exclude={"dataset_unchanged"})
    flat |= {name: "-" for name in ("attention", "ablation", "preset") if flat[name] is None}
    return {
        key: value if isinstance(value, int | float) else str(value)
        for key, value in flat.items()
        if value is not None and not key.endswith(("_target_", "_partial_"))
    }


def _image_summary(png: Path) -> Any:
    """Of the file as it is. `add_image` would decode it and encode it again."""
    contents = png.read_bytes()
    width, height = Image.open(BytesIO(contents)).size  # from the header, without decoding
    image = Summary.Image(height=height, width=width, colorspace=4, encoded_image_string=contents)
    return Summary(value=[Summary.Value(tag=png.stem, image=image)])


def log_result(loggers: list[Logger], result: Result, plot: Path) -> None:
    scores = {
        f"score/{split}_{name}": value
        for split, found in (("val", result["val"]), ("test", result["test"] or {}))
        for name, value in found.items()
        if name in ("mse", "mae", "mase", "smape", "pinball") and value is not None
    }
    step = result["train_steps"]
    for logger in loggers:
        logger.log_metrics({**scores, "size/params": result["params"]}, step)
        if not plot.exists():
            continue
        if isinstance(logger, TensorBoardLogger):
            _events(logger).add_summary(_image_summary(plot), step)
        elif isinstance(logger, MLFlowLogger):
            logger.experiment.log_artifact(logger.run_id, str(plot))
        elif isinstance(logger, WandbLogger):
            logger.log_image(plot.stem, [str(plot)], step)
