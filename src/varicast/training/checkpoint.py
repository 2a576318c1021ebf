"""`best.ckpt`: all that a forecast needs, in types that load with `weights_only=True`."""

from dataclasses import asdict
from pathlib import Path

import torch
from torch import nn

from varicast.batch import DataShape
from varicast.data.module import ForecastData
from varicast.runs.files import written_whole
from varicast.training.build import build_model

FORMAT = 1


def save_checkpoint(path: Path, model: nn.Module, data: ForecastData) -> None:
    contents = {
        "format": FORMAT,
        "settings": data.settings.model_dump(mode="json"),
        "shape": asdict(data.shape),
        "weights": {name: value.cpu() for name, value in model.state_dict().items()},
        "columns": list(data.series.columns),
        "targets": data.target_names,
        "scaler": {name: torch.from_numpy(value) for name, value in asdict(data.scaler).items()},
        "freq": data.settings.dataset.freq,
    }
    with written_whole(path) as file:
        torch.save(contents, file)


def load_model(path: Path) -> nn.Module:
    stored = torch.load(path, weights_only=True)
    model = build_model(stored["settings"]["model"], DataShape(**stored["shape"]))
    model.load_state_dict(stored["weights"])
    return model.eval()
