"""What TensorBoard shows of a run besides its curves."""

import textwrap
from pathlib import Path

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.image import imsave
from torch.utils.tensorboard import SummaryWriter

from varicast.config.schema import Settings
from varicast.runs.files import written_whole
from varicast.runs.folder import Record

_FROM_RECORD = ("model", "dataset", "attention", "inverted", "ablation", "features")
_MODEL_OPTIONS = ("d_model", "n_heads", "e_layers", "d_ff", "dropout")


def open_board(folder: Path, config_text: str) -> SummaryWriter:
    board = SummaryWriter(str(folder))
    # Indented, so that Markdown shows it as it is.
    board.add_text("config", textwrap.indent(config_text, "    "))
    return board


def add_figure(board: SummaryWriter, figure: Figure, path: Path, step: int) -> None:
    """Draw `figure` once, for both TensorBoard and the file `path`."""
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    pixels = np.asarray(canvas.buffer_rgba())[..., :3]
    board.add_image(path.stem, pixels, step, dataformats="HWC")
    with written_whole(path) as file:
        imsave(file, pixels, format="png")


def add_summary(board: SummaryWriter, settings: Settings, record: Record) -> None:
    """Fill the HParams tab. It needs the same keys, of the same types, from every model."""
    hparams = {
        **{key: "-" if record[key] is None else str(record[key]) for key in _FROM_RECORD},
        **{key: record[key] for key in ("seq_len", "pred_len", "seed", "params")},
        **{key: _number(settings.model.get(key)) for key in _MODEL_OPTIONS},
        "batch_size": settings.batch_size,
        "lr": settings.optimizer.lr,
    }
    scores = {
        f"score/{split}_{name}": record[split][name]
        for split in ("val", "test")
        for name in ("mse", "mae")
        if record[split]
    }
    board.add_hparams(hparams, scores, run_name=".", global_step=record["train_steps"])


def _number(value: object) -> float:
    return value if isinstance(value, int | float) else 0
