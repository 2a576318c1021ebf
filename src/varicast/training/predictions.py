"""Write a finished run's test forecasts to disk, a batch at a time."""

from contextlib import ExitStack

import numpy as np
import torch

from varicast.config.schema import Settings
from varicast.data.module import ForecastData
from varicast.runs.files import written_whole
from varicast.runs.folder import RunFolder
from varicast.training.build import build_trainer, quiet_frameworks
from varicast.training.checkpoint import load_model
from varicast.training.module import ForecastModule


@quiet_frameworks()
@torch.no_grad()
def save_predictions(settings: Settings, folder: RunFolder) -> None:
    """Write `pred.npy` and `true.npy`, standardised, [windows, T, targets], unless they exist."""
    paths = folder.predictions
    if all(path.exists() for path in paths):
        return
    data = ForecastData(settings)
    data.trainer = build_trainer(settings)
    module = ForecastModule(load_model(folder.checkpoint), settings, data)
    module.to(data.store.device).eval()
    shape = (len(data.splits[data.held_out].origins), settings.pred_len, len(data.target_names))
    # Appended to plain files: a memory map would keep its pages resident.
    with ExitStack() as stack:
        files = [stack.enter_context(written_whole(path)) for path in paths]
        for file in files:
            header = {"descr": "<f4", "fortran_order": False, "shape": shape}
            np.lib.format.write_array_header_1_0(file, header)
        for batch, truth in data.in_order(data.held_out):
            for file, values in zip(files, (module.predict(batch), truth), strict=True):
                file.write(np.ascontiguousarray(values.cpu().numpy(), "<f4").data)
