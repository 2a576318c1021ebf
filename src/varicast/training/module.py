"""The LightningModule that trains every model."""

from typing import Any

import numpy as np
import torch
from pytorch_lightning import LightningModule
from pytorch_lightning.utilities.types import OptimizerLRScheduler
from torch import Tensor

from varicast.batch import Batch
from varicast.config.schema import Settings
from varicast.evaluation.metrics import summing_device, total
from varicast.inference.predictor import Predictor
from varicast.training.components import instantiate, make_optimizer
from varicast.training.graphs import with_graphs
from varicast.training.losses import Objective
from varicast.training.schedules import make_scheduler

Sample = tuple[Batch, Tensor]


class ForecastModule(LightningModule):
    """Trains any model. Logs `train/loss`, `train/lr`, `val/loss`, `val/mse` and `val/mae`."""

    def __init__(
        self, predictor: Predictor, settings: Settings, *, masked: bool, parts: int = 1
    ) -> None:
        """`Objective` explains `masked` and `parts`."""
        super().__init__()
        self.model, self.loss = predictor.model, instantiate("loss", settings.loss)
        self.settings, self._predictor = settings, predictor
        objective = Objective(self.model, predictor.shape, self.loss, masked=masked, parts=parts)
        self._objective = [objective]  # in a list, or the model would be saved twice
        self._graphs = settings.cuda_graphs if parts == 1 else False
        self._log_every = settings.trainer.get("log_every_n_steps") or 50
        self._losses: list[Tensor] = []

    @property
    def objective(self) -> Objective:
        return self._objective[0]

    def on_fit_start(self) -> None:
        objective = self.objective.to(self.device)
        self._step = with_graphs(objective, self.model, self.trainer, self._graphs)

    def on_fit_end(self) -> None:
        del self._step  # a graph would hold on to its memory

    def on_train_epoch_start(self) -> None:
        # An epoch's draws depend on the seed and its number alone, not on what ran before it.
        state = np.random.SeedSequence([self.settings.seed, self.current_epoch, self.global_rank])
        torch.manual_seed(int(state.generate_state(1)[0]))

    def training_step(self, sample: Sample, batch_idx: int) -> Tensor:
        trainer, loss = self.trainer, self._step(sample[0], self._predictor.truth(*sample))
        self._losses.append(loss.detach())
        self._lr = trainer.optimizers[0].param_groups[0]["lr"]
        # `self.log` slows a small model down, so it is called only when loggers are about to write.
        updates = (batch_idx + 1) % trainer.accumulate_grad_batches == 0
        is_due = updates and (self.global_step + 1) % self._log_every == 0
        if is_due or not batch_idx:
            self._log_training(restart=is_due)
        return loss

    def on_train_epoch_end(self) -> None:
        if self._losses:
            self._log_training(restart=True)

    def _log_training(self, *, restart: bool) -> None:
        """Log the learning rate, and the mean loss since the last restart."""
        self.log("train/loss", torch.stack(self._losses).mean(), prog_bar=True, batch_size=1)
        # Lightning would copy a plain number to the device, and wait for it.
        self.log("train/lr", torch.as_tensor(self._lr), batch_size=1)
        if restart:
            self._losses.clear()

    def on_validation_epoch_start(self) -> None:
        self._sums = torch.zeros(4, dtype=torch.float64, device=summing_device(self.device))

    def validation_step(self, sample: Sample) -> None:
        truth = self._predictor.truth(*sample)
        if len(truth):  # one process's part of a batch may be empty
            prediction, observed = self._predictor(sample[0]), ~truth.mT.isnan()
            error = torch.where(observed, (prediction.point - truth).mT, 0)
            count, squared, absolute = (total(x).sum() for x in (observed, error**2, error.abs()))
            loss = self.objective.of(prediction, truth).to(count) * count
            self._sums += torch.stack([count, loss, squared, absolute])

    def on_validation_epoch_end(self) -> None:
        sums = self.trainer.strategy.reduce(self._sums, reduce_op="sum")
        for name, mean in zip(
            ("loss", "mse", "mae"), (sums[1:] / sums[0]).float().cpu(), strict=True
        ):
            self.log(f"val/{name}", mean, prog_bar=name == "loss")

    def configure_optimizers(self) -> OptimizerLRScheduler:
        weights = dict(self.named_parameters())
        own = self._predictor.hooks.own_rates.items()
        groups: list[dict[str, Any]] = [
            {"params": [weights.pop(f"model.{name}")], "lr": rate} for name, rate in own
        ]
        # Under bf16, Lightning cannot clip the gradients of a fused optimizer.
        make = make_optimizer(self.settings, fused=not self.trainer.gradient_clip_val)
        optimizer = make([{"params": list(weights.values())}, *groups])
        scheduler = make_scheduler(optimizer, self.settings.optimizer, self.trainer)
        return {"optimizer": optimizer, "lr_scheduler": scheduler}
