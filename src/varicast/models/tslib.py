"""Run a model class that was written for THUML's Time-Series-Library."""

import warnings
from argparse import Namespace
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor, nn

from varicast.batch import Batch, DataShape, pick
from varicast.errors import UserError
from varicast.layers.embedding import Embed
from varicast.models.base import Model, ScoredBatch
from varicast.models.base.encoder_decoder import decoder_inputs, resolve_label_len
from varicast.models.base.options import LabelLen

# The library sizes its calendar layers by these letters.
_FREQ_BY_FEATURES = {6: "s", 5: "t", 4: "h", 3: "d", 2: "w", 1: "m", 0: "h"}
_DATA_NAMES = {name.lower(): name for name in ("ETTh1", "ETTh2", "ETTm1", "ETTm2")}
# On the standardised scale, and well above the rounding of TF32.
_BATCH_TOLERANCE = 1e-2


def _task_fields(shape: DataShape) -> dict[str, Any]:
    return {
        "features": "MS" if shape.targets else "M" if shape.variates > 1 else "S",
        "seq_len": shape.seq_len,
        "pred_len": shape.pred_len,
        "freq": _FREQ_BY_FEATURES[len(shape.calendar)],
        "enc_in": shape.variates,
        "dec_in": shape.variates,
    }


class LibraryModel(Model):
    """Builds `make(configs)`, and calls it with `x_enc, x_mark_enc, x_dec, x_mark_dec`."""

    mixes_windows = True  # it may, so assume that it does

    def __init__(
        self,
        shape: DataShape,
        *,
        cls: str,
        make: Callable[..., nn.Module],
        label_len: LabelLen,
        embed: Embed,
        data: str,
        device: str,
        **fields: Any,
    ) -> None:
        """`make` is the class named `cls`. All further options become fields of `configs`."""
        super().__init__()
        task = _task_fields(shape)
        for name, value in task.items():
            if fields.get(name, value) != value:
                raise ValueError(
                    f"model.{name} follows from the run, where it is {value}. Drop it."
                )
        self.name, self.shape, self.label_len = cls, shape, resolve_label_len(shape, label_len)
        # The library has its targets in the last columns.
        others = (n for n in range(shape.variates) if n not in shape.scored)
        self.order = shape.targets and (*others, *shape.targets)
        configs = Namespace(
            **{"c_out": shape.variates} | fields | task,
            label_len=self.label_len,
            embed=embed,
            data=_DATA_NAMES.get(data, data),
            device=torch.device("cuda" if device != "cpu" and torch.cuda.is_available() else "cpu"),
        )
        try:
            self.net = make(configs).float()
        except AttributeError as error:
            if error.obj is not configs:
                raise
            raise ValueError(f"{cls} reads configs.{error.name}. Set model.{error.name}.") from None

    def forward(self, batch: Batch) -> Tensor:
        past = pick(batch.past, self.order)
        inputs = past, batch.past_calendar, *decoder_inputs(past, batch, self.label_len)
        # Contiguous copies, since these classes use `view` and write into their inputs.
        x_enc, x_mark_enc, x_dec, x_mark_dec = (
            x.clone(memory_format=torch.contiguous_format) if x.shape[-1] else None for x in inputs
        )
        return self._forecast_in(self.net(x_enc, x_mark_enc, x_dec, x_mark_dec), past)

    def _forecast_in(self, output: object, past: Tensor) -> Tensor:
        """The last T steps of the targets. Any other shape might broadcast into a wrong score."""
        output = output[0] if isinstance(output, tuple) else output  # older classes add attention
        windows, _, variates = past.shape
        steps, targets = self.shape.pred_len, len(self.shape.targets or range(variates))
        if isinstance(output, Tensor) and output.ndim == 3:
            size = output.shape
            if size[0] == windows and size[1] >= steps and size[2] in (variates, targets):
                return output[:, -steps:, -targets:]
        found = tuple(output.shape) if isinstance(output, Tensor) else type(output).__name__
        raise UserError(
            f"{self.name} returned {found}, not a tensor {(windows, steps, variates)}. "
            "Check model.task_name, model.c_out and features."
        )

    @torch.no_grad()
    def calibrate(self, windows: Iterable[ScoredBatch]) -> bool:
        """Changes nothing, but warns if a window's forecast is another when it comes alone."""
        batch, forecast, _ = next(iter(windows))
        read = ("past", "past_calendar", "future_calendar")
        last = batch._replace(**{name: getattr(batch, name)[-1:] for name in read})
        if (self(last) - forecast[-1:]).abs().max() > _BATCH_TOLERANCE:
            warnings.warn(
                f"The forecasts of {self.name} change with the other windows of their batch, or "
                "from call to call. Its scores may depend on batch_size, and on later windows.",
                stacklevel=1,
            )
        return False
