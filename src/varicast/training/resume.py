"""Let an interrupted run go on from its last whole epoch."""

import logging
import zipfile
from pathlib import Path
from typing import Any

import torch
from pytorch_lightning import Callback, LightningModule, Trainer

log = logging.getLogger(__name__)


class LastEpoch(Callback):
    """Saves all of the training's state after each epoch that another will follow."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def saved(self) -> Path | None:
        """The state to resume from, if there is one and it is whole."""
        try:
            with zipfile.ZipFile(self._path) as archive:
                if archive.testzip() is None:
                    return self._path
        except FileNotFoundError:
            return None
        except (zipfile.BadZipFile, OSError):
            pass
        log.warning("%s is damaged: training starts again.", self._path.name)
        return None

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        ends = (
            trainer.current_epoch + 1 == trainer.max_epochs
            or trainer.global_step == trainer.max_steps
        )
        if trainer.should_stop or ends:
            return
        scratch = self._path.with_suffix(".partial")
        trainer.save_checkpoint(scratch)
        if trainer.is_global_zero:
            scratch.replace(self._path)

    # Sums are split among threads, so their number decides the last digits.
    def state_dict(self) -> dict[str, Any]:
        return {"threads": torch.get_num_threads()}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        torch.set_num_threads(state_dict["threads"])
