"""The one LightningModule."""

import logging
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from pytorch_lightning import LightningModule
from pytorch_lightning.utilities.types import OptimizerLRScheduler
from torch import Tensor, nn
from torchmetrics import SumMetric

from varicast.batch import Batch
from varicast.config.schema import Settings
from varicast.data.module import ForecastData
from varicast.evaluation.metrics import ForecastErrors, HeldOutScores, summing_device
from varicast.inference.intervals import Intervals, calibration_origins, spread
from varicast.inference.model import predict, truth_for
from varicast.training.graphs import Graphed
from varicast.training.losses import Objective
from varicast.training.schedules import make_scheduler

log = logging.getLogger(__name__)

Sample = tuple[Batch, Tensor]


class ForecastModule(LightningModule):
    """Trains and scores any model that maps a `Batch` to [B, T, N]."""

    def __init__(self, model: nn.Module, settings: Settings, data: ForecastData) -> None:
        super().__init__()
        self.model = model
        self.params = sum(w.numel() for w in model.parameters() if w.requires_grad)
        self.settings = settings
        self._data = data
        self._prepared = False
        self._val_loss = SumMetric(nan_strategy="disable")
        self.scores: dict[str, dict[str, Any]] = {}
        """The latest scores: `val`, `test`, and `naive` for the naive forecast of `test`."""

    def setup(self, stage: str) -> None:
        data, device = self._data, summing_device(self._data.store.device)
        masked = data.seen_store.has_missing
        # In lists, so that Lightning neither saves the model twice nor moves the fp64 sums to a
        # device without fp64.
        self._objective = [Objective(self.model, data.shape, self.settings, masked=masked)]
        self._step: Callable[[Batch, Tensor], Tensor] = self._objective[0].forward
        errors = ForecastErrors(data.seen_scaler, relative=False, masked=masked)
        self._val_errors = [errors.to(device)]
        if self._prepared:
            return
        self._prepared = True
        if estimate := getattr(self.model, "estimate", None):
            estimate(*data.training_rows())
        if prepare := getattr(self.model, "prepare", None):
            batches = data.in_order(data.splits["train"].origins, store=data.seen_store)
            prepare(batch for batch, _ in batches)

    def task(self, sample: Sample) -> Sample:
        return sample[0], truth_for(self.model, self._data.shape, *sample)

    def predict(self, batch: Batch) -> Tensor:
        return predict(self.model, self._data.shape, batch, self.settings.seed)

    def on_fit_start(self) -> None:
        if not (self.settings.cuda_graphs and self.device.type == "cuda"):
            return
        # A replay reuses its gradients' memory, and has the shapes that it was captured with.
        alone = self.trainer.world_size == self.trainer.accumulate_grad_batches == 1
        if alone and not getattr(self.model, "shapes_follow_values", False):
            self._step = Graphed(self._objective[0])
        else:
            log.warning("cuda_graphs is off for this run: its step cannot be captured.")

    def training_step(self, sample: Sample) -> Tensor:
        return self._step(*self.task(sample))

    def validation_step(self, sample: Sample) -> None:
        batch, truth = self.task(sample)
        if len(truth):  # one process's part of a batch may be empty
            forecast = self.predict(batch)
            self._val_errors[0].update(forecast, truth)
            loss, known = self._objective[0].of(forecast, truth)
            self._val_loss.update(loss * known)

    def _sampled_validation(self) -> tuple[Iterator[tuple[Batch, Tensor, Tensor]], int]:
        """Batches of inputs, forecasts and truths, and their number of windows."""
        origins = calibration_origins(self._data.splits["val"].origins, self._data.shape)
        samples = map(self.task, self._data.in_order(origins))
        return ((batch, self.predict(batch), truth) for batch, truth in samples), len(origins)

    def calibrate(self) -> None:
        """Let the trained model adjust itself on validation, which may outdate that score."""
        if calibrate := getattr(self.model, "calibrate", None):
            self.to(self._data.store.device).eval()
            if calibrate(self._sampled_validation()[0]):
                self.scores.pop("val", None)

    def on_test_start(self) -> None:
        data, (windows, count) = self._data, self._sampled_validation()
        ratios = (
            (truth - forecast).abs_() / spread(batch, data.shape)
            for batch, forecast, truth in windows
        )
        self.intervals = Intervals.fit(ratios, count)
        self._held_out = HeldOutScores(data.scaler, data.shape, self.intervals, data.store)

    def test_step(self, sample: Sample) -> None:
        batch, truth = self.task(sample)
        if len(truth):
            self._held_out.update(batch, self.predict(batch), truth)

    def on_train_epoch_start(self) -> None:
        # An epoch's draws depend on the seed and its number alone, not on what ran before it.
        state = np.random.SeedSequence([self.settings.seed, self.current_epoch, self.global_rank])
        torch.manual_seed(int(state.generate_state(1)[0]))

    def on_validation_epoch_end(self) -> None:
        scores = self._val_errors[0].compute()
        loss = float(self._val_loss.compute()) / (scores["values"] or float("nan"))
        self.scores["val"] = scores | {"loss": loss}
        self._val_errors[0].reset()
        self._val_loss.reset()

    def on_test_epoch_end(self) -> None:
        self.scores |= self._held_out.compute()

    def configure_optimizers(self) -> OptimizerLRScheduler:
        config = self.settings.optimizer
        betas = (config.beta1, 0.999)
        fused = not self.trainer.gradient_clip_val  # under bf16, Lightning cannot clip a fused one
        own = getattr(self.model, "own_rates", {})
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
