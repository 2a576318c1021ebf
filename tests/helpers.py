from pathlib import Path

import torch
from torch import nn

from varicast.batch import Batch
from varicast.config.composer import Composer

ROOT = Path(__file__).parents[1]
COMPOSER = Composer()
TINY = ["dataset.rows=400", "seq_len=24", "pred_len=8", "trainer.max_epochs=2"]


def settings(*overrides):
    return COMPOSER.jobs(overrides)[0].settings


def random_batch(shape, windows=4, device="cpu"):
    def values(*size):
        return torch.randn(windows, *size).to(device)

    return Batch(
        past=values(shape.seq_len, shape.variates),
        past_calendar=values(shape.seq_len, len(shape.calendar)).clamp(-0.5, 0.5),
        future_calendar=values(shape.pred_len, len(shape.calendar)).clamp(-0.5, 0.5),
        position=torch.arange(windows).to(device) + shape.seq_len,
    )


def use_model(name):
    """Overrides that select a model of this file."""
    return ["model=naive", f"model._target_=helpers.{name}"]


class Zero(nn.Module):
    def __init__(self, shape):
        super().__init__()
        self.pred_len = shape.pred_len

    def forward(self, batch):
        return batch.past.new_zeros(len(batch.past), self.pred_len, batch.past.shape[-1])


class Scripted(Zero):
    """Answers, in evaluation, the last value plus `offsets[n]` after n + 1 training steps."""

    def __init__(self, shape, offsets: list[float]):
        super().__init__(shape)
        self.offsets = offsets
        self.weight = nn.Parameter(torch.zeros(()))
        self.register_buffer("steps", torch.zeros((), dtype=torch.long))

    def forward(self, batch):
        if self.training:
            self.steps += 1
            return super().forward(batch) + self.weight
        return super().forward(batch) + batch.past[:, -1:] + self.offsets[self.steps - 1]


class OneStepOnly(Zero):
    def forward(self, batch):
        return batch.past[:, -1:]
