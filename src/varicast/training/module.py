"""The one LightningModule."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from pytorch_lightning import LightningModule
from pytorch_lightning.utilities.types import OptimizerLRScheduler
from torch import Tensor

from varicast.batch import Batch, Prediction
from varicast.config.schema import Settings
from varicast.evaluation.metrics import summing_device, total
from varicast.inference.predictor import Predictor
from varicast.training.graphs import with_graphs
from varicast.training.losses import Objective
from varicast.training.schedules import make_scheduler

Sample = tuple[Batch, Tensor]


class ForecastModule(LightningModule):
    """The training and validation steps of any model."""

    def __init__(self, predictor: Predictor, settings: Settings, *, masked: bool) -> None:
        """`masked` says whether any truth can be missing."""
        super().__init__()
        self.model = predictor.model
        self.params = sum(w.numel() for w in self.model.parameters() if w.requires_grad)
        self.settings = settings
        self._predictor = predictor
        # In a list, so that Lightning does not save the model twice.
        self._objective = [Objective(self.model, predictor.shape, settings, masked=masked)]
        self._step: Callable[[Batch, Tensor], Tensor] = self._objective[0].forward
        self.scores: dict[str, dict[str, Any]] = {}
        """Under `val`, the latest validation's `loss`, `mse` and `mae`."""

    def loss(self, prediction: Prediction, truth: Tensor) -> Tensor:
        return self._objective[0].of(prediction.point, truth)[0]

    def on_fit_start(self) -> None:
        wanted = self.settings.cuda_graphs
        self._step = with_graphs(self._objective[0], self.model, self.trainer, wanted)

    def on_fit_end(self) -> None:
        self._step = self._objective[0].forward  # a graph would hold on to its memory

    def training_step(self, sample: Sample) -> Tensor:
        return self._step(sample[0], self._predictor.truth(*sample))

    def on_validation_epoch_start(self) -> None:
        self._sums = torch.zeros(4, dtype=torch.float64, device=summing_device(self.device))

    def validation_step(self, sample: Sample) -> None:
        truth = self._predictor.truth(*sample)
        if len(truth):  # one process's part of a batch may be empty
            prediction, known = self._predictor(sample[0]), ~truth.mT.isnan()
            error = torch.where(known, (prediction.point - truth).mT, 0)
            count, squared, absolute = (total(x).sum() for x in (known, error**2, error.abs()))
            loss = self.loss(prediction, truth).to(count) * count
            self._sums += torch.stack([count, loss, squared, absolute])

    def on_train_epoch_start(self) -> None:
        # An epoch's draws depend on the seed and its number alone, not on what ran before it.
        state = np.random.SeedSequence([self.settings.seed, self.current_epoch, self.global_rank])
        torch.manual_seed(int(state.generate_state(1)[0]))

    def on_validation_epoch_end(self) -> None:
        sums = self.trainer.strategy.reduce(self._sums, reduce_op="sum")
        means = (sums[1:] / sums[0]).tolist()
        self.scores["val"] = dict(zip(("loss", "mse", "mae"), means, strict=True))

    def configure_optimizers(self) -> OptimizerLRScheduler:
        config = self.settings.optimizer
        betas = (config.beta1, 0.999)
        fused = not self.trainer.gradient_clip_val  # under bf16, Lightning cannot clip a fused one
        own = self._predictor.hooks.own_rates
        weights = dict(self.model.named_parameters())
        groups = [{"params": [weights.pop(name)], "lr": rate} for name, rate in own.items()]
        groups.insert(0, {"params": list(weights.values())})
        optimizer = torch.optim.AdamW(
            groups,
            config.lr,
            betas,
            config.eps,
            weight_decay=config.weight_decay,
            fused=fused or None,
        )
        return {
            "optimizer": optimizer,
            "lr_scheduler": make_scheduler(optimizer, config, self.trainer),
        }
