"""Pretrained Chronos models (Ansari et al. 2024, 2025), through chronos-forecasting."""

import copy
import hashlib
import json
import math
from contextlib import suppress
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from varicast.batch import Batch, DataShape, Prediction, pick
from varicast.errors import describe
from varicast.files import file_checksum
from varicast.layers.fast import fast_layers
from varicast.models.base import Model
from varicast.models.base.extras import require_extra

_FILES = ("*.json", "*.safetensors")
_UNIVARIATE = ("ChronosPipeline", "ChronosBoltPipeline")
_PATCH = 16
# Values in one call. On a CPU, more would only push its temporaries out of the cache.
_AT_ONCE_ON_CPU, _AT_ONCE_ELSEWHERE = 1 << 14, 1 << 19


def _is_whole(folder: Path) -> bool:
    return all(any(folder.glob(pattern)) for pattern in ("config.json", "*.safetensors"))


def _snapshot(name: str, revision: str | None) -> Path:
    """A revision that has been downloaded needs no connection."""
    from huggingface_hub import hf_hub_download, snapshot_download

    revision = revision or Path(hf_hub_download(name, "config.json")).parent.name
    download = partial(snapshot_download, name, revision=revision, allow_patterns=list(_FILES))
    with suppress(OSError):
        if _is_whole(folder := Path(download(local_files_only=True))):
            return folder
    return Path(download())


def _folder(name: str, revision: str | None) -> Path:
    """Where the checkpoint lies. One from the Hugging Face Hub is downloaded on first use."""
    require_extra("chronos")
    try:
        folder = Path(name).expanduser()
        if not folder.is_dir():
            if folder.is_absolute():
                raise FileNotFoundError("there is no such folder")
            folder = _snapshot(name, revision)
        if not _is_whole(folder):
            raise FileNotFoundError("config.json or the .safetensors file is missing")
    except Exception as error:  # the Hub's client raises those of several libraries
        raise ValueError(
            f"Cannot get the weights of {name} ({describe(error)[:160]}). Check the name and the "
            "connection, or name a folder that holds them."
        ) from None
    return folder


@lru_cache(maxsize=2)
def _pipeline(folder: Path, _revision: str | None) -> Any:
    """Loaded once for all zero-shot models of a process."""
    from chronos import BaseChronosPipeline
    from transformers.utils import logging

    bars = logging.is_progress_bar_enabled()
    logging.disable_progress_bar()
    try:
        return BaseChronosPipeline.from_pretrained(folder, dtype=torch.float32)
    finally:
        if bars:
            logging.enable_progress_bar()


def _checksum(folder: Path) -> str:
    files = sorted(file for pattern in _FILES for file in folder.glob(pattern))
    return hashlib.sha256("".join(map(file_checksum, files)).encode()).hexdigest()[:40]


class Chronos(Model):
    """Zero-shot, its weights stay out of the module, so that no checkpoint holds a copy of them.

    A window's variates and covariates form one group. Windows never see each other.
    """

    uses_static = True  # an attribute is constant within a series, so its level holds it
    shapes_follow_values = True
    not_exportable = "it runs in the chronos-forecasting library"
    costly = True
    quantile_levels = (0.1, 0.9)

    def __init__(
        self, shape: DataShape, *, name: str, revision: str | None, finetune: bool
    ) -> None:
        super().__init__()
        self.shape, self._source = shape, (_folder(name, revision), revision)
        if revision and Path(name).is_dir() and _checksum(Path(name)) != revision:
            raise ValueError(
                f"The weights in {name} are not those of revision {revision}. Restore them, or "
                "train again."
            )
        config = json.loads((self._source[0] / "config.json").read_bytes())
        if "chronos_config" not in config:
            raise ValueError(f"model.name={name} is not a Chronos checkpoint.")
        kind = config.get("chronos_pipeline_class", "ChronosPipeline")
        self.uses_covariates = self._reads_groups = kind not in _UNIVARIATE
        self._samples = kind == "ChronosPipeline"
        self._tuned = None
        if finetune:
            if kind != "Chronos2Pipeline":
                raise ValueError(
                    f"model.finetune needs a Chronos-2 checkpoint, and {name} is none."
                )
            self._tuned = copy.deepcopy(_pipeline(*self._source))
            self.net = self._tuned.model
            if shape.pred_len > (most := self._tuned.model_prediction_length):
                raise ValueError(f"model.finetune needs pred_len={most} or less.")

    @staticmethod
    def pinned(options: dict[str, Any]) -> dict[str, Any]:
        """A commit of the Hub, or a folder's absolute path and checksum."""
        folder = _folder(options["name"], options["revision"])
        if not Path(options["name"]).expanduser().is_dir():
            return {"revision": folder.name}
        return {"name": str(folder.resolve()), "revision": options["revision"] or _checksum(folder)}

    def forward(self, batch: Batch) -> Prediction:
        # The first Chronos scales by the mean absolute value, so it needs the true zero.
        zero = batch.zero_level() if self._samples else torch.zeros_like(batch.past[:, :1])
        past, covariates = (batch.masked_past() - zero).mT, batch.covariates.mT
        padding = past.isnan().all(1).cumprod(-1)  # [B, L]
        padded = torch.nn.functional.pad(padding, (0, self.shape.pred_len)).bool()
        covariates = covariates.masked_fill(padded[:, None], torch.nan)
        if self.training and self._tuned:
            outputs = self._differentiable(past[..., int(padding.sum(1).min()) :], covariates)
        else:
            outputs = self._by_length(past, covariates, padding.sum(1))
        low, median, high = pick(outputs.to(past).permute(3, 0, 2, 1) + zero, self.shape.targets)
        return Prediction(median, torch.stack([low, high]))

    def _by_length(self, past: Tensor, covariates: Tensor, padding: Tensor) -> Tensor:
        """[B, N, T, 3]. Windows with equally many patches go together, without their padding."""
        pipeline, steps = self._tuned or _pipeline(*self._source), self.shape.pred_len
        net = pipeline.inner_model.to(past.device)
        at_once = _AT_ONCE_ON_CPU if past.is_cpu else _AT_ONCE_ELSEWHERE
        outputs = torch.empty(*past.shape[:2], steps, 3)
        past, covariates = past.cpu(), covariates.cpu()
        lengths = ((past.shape[-1] - padding.cpu()) / _PATCH).ceil().long() * _PATCH
        with fast_layers(net):
            for length in lengths.unique().tolist():
                size = (past.shape[1] + covariates.shape[1]) * (length + steps + _PATCH)
                # A model that samples must draw for each window alone.
                count = 1 if self._samples else max(1, at_once // size)
                for part in (lengths == length).nonzero()[:, 0].split(count):
                    inputs = past[part, :, -length:], covariates[part, :, -length - steps :]
                    outputs[part] = self._predict(pipeline, *inputs)
        return outputs

    def _predict(self, pipeline: Any, past: Tensor, covariates: Tensor) -> Tensor:
        steps = self.shape.pred_len
        asked = {"prediction_length": steps, "quantile_levels": [0.1, 0.5, 0.9]}
        if not self._reads_groups:
            with torch.random.fork_rng(devices=[]):
                quantiles, _ = pipeline.predict_quantiles(past.flatten(0, 1), **asked)
            return quantiles.unflatten(0, past.shape[:2])
        groups = [
            {
                "target": variates,
                "past_covariates": {str(k): x[:-steps] for k, x in enumerate(known)},
                "future_covariates": {str(k): x[-steps:] for k, x in enumerate(known)},
            }
            for variates, known in zip(past, covariates, strict=True)
        ]
        return torch.stack(pipeline.predict_quantiles(groups, **asked)[0])

    def _differentiable(self, past: Tensor, covariates: Tensor) -> Tensor:
        """As `_by_length`, but past the pipeline, which turns gradients off."""
        (windows, variates, length), steps = past.shape, self.shape.pred_len
        unknown = torch.nn.functional.pad(past, (0, steps), value=torch.nan)
        series = torch.cat([unknown, covariates[..., -length - steps :]], 1)  # [B, N + K, L + T]
        config = self.net.chronos_config
        quantiles = self.net(
            context=series[..., :length].flatten(0, 1),
            future_covariates=series[..., length:].flatten(0, 1),
            group_ids=torch.arange(windows, device=past.device).repeat_interleave(series.shape[1]),
            num_output_patches=math.ceil(steps / config.output_patch_size),
        ).quantile_preds.unflatten(0, (windows, -1))
        levels = [config.quantiles.index(level) for level in (0.1, 0.5, 0.9)]
        return quantiles[:, :variates, levels, :steps].mT
