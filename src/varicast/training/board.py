"""What TensorBoard shows of a run besides its curves."""

import textwrap
from pathlib import Path

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.image import imsave
from torch.utils.tensorboard import SummaryWriter

from varicast.config.options import ROOT_OPTIONS
from varicast.config.schema import Settings
from varicast.files import written_whole
from varicast.runs.folder import Record

_SIZES = ("d_model", "n_heads", "e_layers", "d_ff")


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


def add_summary(board: SummaryWriter, settings: Settings, facts: Record) -> None:
    """Fill the HParams tab. It needs the same keys, of the same types, from every model."""
    options = {key: settings.model.get(key) for key in ROOT_OPTIONS}
    # The tab opens with the first five names in the alphabet, so the lesser ones get prefixes.
    hparams = {
        "model": settings.choices.model,
        "dataset": settings.choices.dataset,
        **{key: getattr(settings, key) for key in ("seq_len", "pred_len", "seed")},
        **{f"size/{key}": _number(settings.model.get(key)) for key in _SIZES},
        "size/params": facts["params"],
        "train/batch_size": settings.batch_size,
        "train/dropout": _number(settings.model.get("dropout")),
        "train/lr": settings.optimizer.lr,
        "variant/features": settings.features,
        **{f"variant/{k}": "-" if v is None else str(v).lower() for k, v in options.items()},
    }
    scores = {
        f"score/{split}_{name}": facts[split][name]
        for name in ("mse", "mae")
        for split in ("val", "test")
        if facts[split]
    }
    board.add_hparams(hparams, scores, run_name=".", global_step=facts["train_steps"])


def _number(value: object) -> float:
    return value if isinstance(value, int | float) else 0
