"""Early stopping and the choice of the best weights, both on validation."""

import math
from typing import Any, cast

from pytorch_lightning import Callback, LightningModule, Trainer
from pytorch_lightning.trainer.states import TrainerFn
from torch import Tensor

from varicast.config.schema import EarlyStoppingConfig
from varicast.training.module import ForecastModule


class BestEpoch(Callback):
    """Keeps the best weights in memory, and puts them back when training ends."""

    def __init__(self, config: EarlyStoppingConfig) -> None:
        self._config = config
        self.epoch: int | None = None
        """Counted from 1; 0 is the start."""
        self.scores: dict[str, Any] | None = None
        self.notes: list[str] = []
        self._weights: dict[str, Tensor] = {}
        self._waited = 0

    def state_dict(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("epoch", "scores", "_weights", "_waited")}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        vars(self).update(state_dict)

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        # A check of the whole split before training makes the start a candidate, as epoch 0.
        partial_check = trainer.sanity_checking and trainer.num_sanity_val_steps != math.inf
        if trainer.state.fn != TrainerFn.FITTING or partial_check:
            return
        module = cast(ForecastModule, pl_module)
        scores, epoch = module.scores["val"], trainer.current_epoch + (not trainer.sanity_checking)
        if not math.isfinite(scores["loss"]):
            self.notes.append(
                f"Training stopped: epoch {epoch} ended with a loss of {scores['loss']}."
            )
            trainer.should_stop = True
        elif self._config.hold_off and epoch <= self._config.hold_off:
            return
        elif (
            self.scores is None or scores[self._config.monitor] <= self.scores[self._config.monitor]
        ):
            self.epoch, self.scores, self._waited = epoch, scores, 0
            self._weights = {name: x.clone() for name, x in module.model.state_dict().items()}
        else:
            self._waited += 1
            if self._config.patience is not None and self._waited >= self._config.patience:
                trainer.should_stop = True

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        module = cast(ForecastModule, pl_module)
        if self.scores is not None and self._config.restore_best:
            module.model.load_state_dict(self._weights)
            return
        self.epoch = None
        if self._config.restore_best and self._config.hold_off:
            self.notes.append(
                "Training ended within early_stopping.hold_off: the last weights count."
            )
