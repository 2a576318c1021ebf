"""Score a moving average of the weights."""

from typing import Any

import torch
from pytorch_lightning import Callback, LightningModule, Trainer
from torch import Tensor


class Averaging(Callback):
    """The model holds the average from each validation, or the end, until its next step.

    Lightning's own callback would copy the whole module, and with it the data.
    """

    def __init__(self, decay: float) -> None:
        self._decay = decay
        self._other: list[Tensor] = []
        """Whichever of the two the model does not hold."""
        self._holds_average = False
        self._steps = 0

    def state_dict(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("_other", "_holds_average", "_steps")}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        vars(self).update(state_dict)

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._weights = [weight.detach() for weight in pl_module.parameters()]
        stored = self._other or self._weights
        self._other = [weight.to(pl_module.device, copy=True) for weight in stored]

    def _hold(self, *, average: bool) -> None:
        if self._steps and average != self._holds_average:
            held = [weight.clone() for weight in self._weights]
            torch._foreach_copy_(self._weights, self._other)
            self._other, self._holds_average = held, average

    def on_train_batch_start(self, *_: Any, **__: Any) -> None:
        self._hold(average=False)

    def on_train_batch_end(self, trainer: Trainer, *_: Any, **__: Any) -> None:
        if trainer.global_step > self._steps:
            self._steps = trainer.global_step
            # A plain mean at first, so that the start does not linger.
            torch._foreach_lerp_(self._other, self._weights, max(1 - self._decay, 1 / self._steps))

    def on_validation_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if trainer.state.fn == "fit" and not trainer.sanity_checking:
            self._hold(average=True)

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._hold(average=True)
