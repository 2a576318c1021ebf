"""The one LightningModule."""

from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from pytorch_lightning import LightningModule
from pytorch_lightning.utilities.types import OptimizerLRScheduler
from torch import Tensor, nn
from torchmetrics import MeanMetric

from varicast.batch import Batch
from varicast.config.schema import Settings
from varicast.data.module import ForecastData
from varicast.layers.precision import in_fp32
from varicast.models.naive import Naive
from varicast.training.metrics import ForecastErrors
from varicast.training.schedules import make_scheduler

Sample = tuple[Batch, Tensor]


class ForecastModule(LightningModule):
    """Trains and scores any model that maps a `Batch` to [B, T, N]."""

    def __init__(self, model: nn.Module, settings: Settings, data: ForecastData) -> None:
        super().__init__()
        self.model = model
        self.params = sum(w.numel() for w in model.parameters() if w.requires_grad)
        self.settings = settings
        self._naive = Naive(data.shape)
        self._data = data
        self._targets = data.targets
        # In a plain dict, so that Lightning does not move the fp64 sums to a device without fp64.
        self._errors = {
            name: ForecastErrors(data.target_scaler, relative=name == "test")
            for name in ("val", "test", "naive")
        }
        self._val_loss = MeanMetric(nan_strategy="disable")
        self.scores: dict[str, dict[str, Any]] = {}
        """The latest scores: `val`, `test`, and `naive` for the naive forecast of `test`."""

    def setup(self, stage: str) -> None:
        device = self.trainer.strategy.root_device
        for errors in self._errors.values():
            errors.to("cpu" if device.type == "mps" else device)
        if stage == "fit" and (prepare := getattr(self.model, "prepare", None)):
            prepare(batch for batch, _ in self._data.in_order("train"))

    def forward(self, batch: Batch) -> Tensor:
        """Forecast the scored variates, in fp32."""
        forecast = self.model(batch)
        expected = (len(batch.past), self._data.shape.pred_len, batch.past.shape[-1])
        if forecast.shape == expected:
            return self._scored(forecast).float()
        if self._targets and forecast.shape == (*expected[:2], len(self._targets)):
            return forecast.float()
        # Any other shape might broadcast into a wrong score.
        raise ValueError(f"The model returned {tuple(forecast.shape)}, not {expected}.")

    def predict(self, batch: Batch) -> Tensor:
        """Forecast so that a window's result depends on neither its batch nor earlier calls.

        That takes fp32 throughout, and the same draws at every call for models that sample.
        """
        with in_fp32(self.device), torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(self.settings.seed)
            return self(batch)

    def _loss(self, forecast: Tensor, truth: Tensor) -> Tensor:
        if self.settings.loss == "huber":
            return F.huber_loss(forecast.mT, truth.mT, delta=self.settings.huber_delta)
        return F.mse_loss(forecast.mT, truth.mT)

    def _scored(self, forecast: Tensor) -> Tensor:
        return forecast if self._targets is None else forecast[..., self._targets]

    def training_step(self, sample: Sample) -> Tensor:
        batch, truth = sample
        return self._loss(self(batch), truth)

    def validation_step(self, sample: Sample) -> None:
        batch, truth = sample
        if not len(truth):
            return
        forecast = self.predict(batch)
        self._errors["val"].update(forecast, truth)
        self._val_loss.update(self._loss(forecast, truth), weight=len(truth))

    def test_step(self, sample: Sample) -> None:
        batch, truth = sample
        if not len(truth):
            return
        self._errors["test"].update(self.predict(batch), truth)
        self._errors["naive"].update(self._scored(self._naive(batch)), truth)

    def on_train_epoch_start(self) -> None:
        # An epoch's draws depend on the seed and its number alone, not on what ran before it.
        state = np.random.SeedSequence([self.settings.seed, self.current_epoch, self.global_rank])
        torch.manual_seed(int(state.generate_state(1)[0]))

    def on_validation_epoch_end(self) -> None:
        self._finish("val")
        self.scores["val"]["loss"] = float(self._val_loss.compute())
        self._val_loss.reset()

    def on_test_epoch_end(self) -> None:
        self._finish("test")
        self._finish("naive")

    def _finish(self, name: str) -> None:
        self.scores[name] = self._errors[name].compute()
        self._errors[name].reset()

    def configure_optimizers(self) -> OptimizerLRScheduler:
        config = self.settings.optimizer
        betas = (config.beta1, 0.999)
        optimizer = torch.optim.Adam(self.model.parameters(), config.lr, betas, fused=True)

        def total_steps() -> int:
            return max(1, int(self.trainer.estimated_stepping_batches))

        return {
            "optimizer": optimizer,
            "lr_scheduler": make_scheduler(optimizer, config, total_steps),
        }
