"""Reconstruct a window from a few cosines. It is scored on its input, and forecasts nothing."""

from collections.abc import Iterable
from typing import Literal

import torch
from pydantic import PositiveInt
from torch import Tensor

from varicast.batch import Batch, DataShape
from varicast.layers.cosine import CosineTransform, cosines
from varicast.layers.folded import Folded
from varicast.layers.norm import InstanceNorm
from varicast.layers.precision import in_fp32
from varicast.models.base import Model


class Reconstruction(Folded, Model):
    """The least-squares fit of each normalised look-back, scored on its last `pred_len` steps."""

    def __init__(
        self,
        shape: DataShape,
        *,
        n_freq: PositiveInt,
        frequencies: Literal["learned", "low", "random"],
    ) -> None:
        super().__init__()
        if max(n_freq, shape.pred_len) > shape.seq_len:
            raise ValueError(
                f"model.n_freq={n_freq} and pred_len={shape.pred_len} must not exceed "
                f"seq_len={shape.seq_len}."
            )
        self.pred_len = shape.pred_len
        self.transform = CosineTransform(shape.seq_len, n_freq)
        self.transform.requires_grad_(frequencies == "learned")
        if frequencies == "random":
            drawn = torch.randperm(shape.seq_len - 1)[: n_freq - 1] + 1
            self.transform.frequencies[1:] = drawn / shape.seq_len

    def prepare(self, batches: Iterable[Batch]) -> None:
        if self.transform.frequencies.requires_grad:
            windows = (InstanceNorm.fit_apply(batch.past)[1] for batch in batches)
            self.transform.start_from(past.mT[..., None] for past in windows)  # patches of one step

    def truth(self, batch: Batch) -> Tensor:
        return InstanceNorm.fit_apply(batch.past)[1][:, -self.pred_len :]

    def fold(self) -> Tensor:
        basis = cosines(self.transform.frequencies, self.transform.length)
        gram = basis @ basis.T + 1e-6 * torch.eye(len(basis), device=basis.device)
        return basis.T[-self.pred_len :] @ torch.linalg.solve_ex(gram, basis).result

    def forward(self, batch: Batch) -> Tensor:  # type: ignore[override]
        with in_fp32(batch.past.device):
            return super().forward(InstanceNorm.fit_apply(batch.past)[1])
