"""Update a predictor on new rows: recalibrate its intervals, then fine-tune its weights."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, Self, cast

import numpy as np
import torch
from torch import Tensor

from varicast.batch import Batch, Prediction
from varicast.config.schema import Settings
from varicast.data.dataset import SplitDataset
from varicast.data.scaler import Scaler
from varicast.data.sources import Loaded
from varicast.data.timeline import Rows, interval_of
from varicast.data.windows import Windows
from varicast.inference.ensemble import Ensemble
from varicast.inference.intervals import calibration_windows, independent_horizons
from varicast.inference.predictor import Predictor
from varicast.io.panel import Panel
from varicast.runs.folder import Record
from varicast.runs.result import TrainingStats
from varicast.training.refit import refit, refit_steps

_STEP_SHARE, _LR_SHARE = 0.2, 0.1
"""An update's share of the steps of a run's refit, and of its learning rate."""
_DRAWS_PER_NEW_WINDOW = 2
"""How often an update draws each new window, if they then fill at most half of its batches."""
_STORED_HORIZONS = 20
"""How many independent horizons the stored intervals count as, against new errors."""


class Recipe(NamedTuple):
    """How a run was trained. An update keeps the counts of steps of the run that it continues."""

    settings: Settings
    refit_steps: int
    members: dict[str, "Recipe"]

    @classmethod
    def of(cls, settings: Settings, record: Record, members: Sequence[Settings] = ()) -> Self:
        own = {member.choices.model: member for member in members}
        trained = (row for row in record.get("members", ()) if "train_steps" in row)
        recipes = {row["model"]: Recipe.of(own.get(row["model"], settings), row) for row in trained}
        return cls(settings, refit_steps(cast(TrainingStats, record)), recipes)

    @property
    def update_steps(self) -> int:
        return math.ceil(_STEP_SHARE * self.refit_steps)


class NewErrors:
    """An observer that keeps a sample of errors, to rescale the predictor's intervals by."""

    def __init__(self, predictor: Predictor, windows: Windows) -> None:
        self._predictor, self._windows = predictor, windows
        self._sample = calibration_windows(windows).origins
        self._ratios: list[Tensor] = []

    def __call__(self, batch: Batch, prediction: Prediction, truth: Tensor) -> None:
        ratios = self._predictor.spread(batch, prediction).ratios(truth - prediction.point)
        kept = np.isin(self._windows.store.origins(batch).cpu().numpy(), self._sample)
        self._ratios.append(ratios.cpu()[torch.from_numpy(kept)])

    def recalibrated(self) -> Predictor:
        predictor, origins = self._predictor, self._windows.origins
        offsets = self._windows.store.series.offsets
        series = interval_of(offsets, origins)
        firsts = origins[np.searchsorted(series, series)]
        horizons = independent_horizons(series, origins - firsts, predictor.shape.pred_len)
        assert predictor.intervals is not None
        weight = horizons / (horizons + _STORED_HORIZONS)
        rescaled = predictor.intervals.rescaled(torch.cat(self._ratios), weight)
        return replace(predictor, intervals=rescaled)


def dataset_of(panel: Panel, scaler: Scaler, settings: Settings) -> SplitDataset:
    """Split a panel that holds just the model's columns, and give it this scaler."""
    every_column = settings.dataset.model_copy(update={"columns": None})
    dataset = SplitDataset(
        Loaded(panel, None), settings.model_copy(update={"dataset": every_column})
    )
    dataset.scaler = scaler
    return dataset


def learn(
    predictor: Predictor,
    dataset: SplitDataset,
    recipe: Recipe,
    firsts: Rows,
    stops: Rows,
    *,
    as_refit: bool = False,
    parts: int = 1,
) -> Predictor:
    """Learn from the rows before `stops`, of which those from `firsts` on are new.

    It takes a few small steps, or with `as_refit` those of a run's own refit.
    """
    if isinstance(predictor.model, Ensemble):
        return _learn_members(predictor, dataset, recipe, firsts, stops, as_refit=as_refit)
    if not predictor.model.state_dict():
        return predictor
    if as_refit or not (steps := recipe.update_steps):
        whole = dataset.with_all_rows(firsts, stops)
        return refit(predictor, whole, recipe.settings, recipe.refit_steps, parts=parts)
    # Oversample the new windows, which so few steps would otherwise miss.
    rows, new = (stops - dataset.series.offsets[:-1]).sum(), max(1, (stops - firsts).sum())
    repeats = min(_DRAWS_PER_NEW_WINDOW * rows / (steps * dataset.train_batch_size), rows / new)
    whole = dataset.with_all_rows(firsts, stops, repeats=max(2, int(repeats)))
    return refit(predictor, whole, recipe.settings, steps, lr_share=_LR_SHARE, parts=parts)


def _learn_members(
    predictor: Predictor,
    dataset: SplitDataset,
    recipe: Recipe,
    firsts: Rows,
    stops: Rows,
    *,
    as_refit: bool,
) -> Predictor:
    """Each member learns by its own recipe. Their weights in the mean stay."""
    learned = predictor.copy()
    ensemble = cast(Ensemble, learned.model)
    for name, part, weight in zip(ensemble.names, ensemble.parts, ensemble.weights, strict=True):
        if not (weight and part.net.state_dict()):
            continue
        own = recipe.members[name]
        own = own._replace(settings=own.settings.model_copy(update={"seq_len": part.shape.seq_len}))
        # Built anew, since the ensemble's copy is frozen.
        options = dict(predictor.options["trained"][name]["model"])
        del options["_partial_"]
        alone = Predictor.build(options, part.shape, dataset.scaler, own.settings.seed)
        alone.model.load_state_dict(part.net.state_dict())
        alone = replace(alone, conditions_inputs=part.conditions_inputs).to(predictor.device)
        data = dataset_of(dataset.series, dataset.scaler, own.settings)
        alone = learn(alone, data, own, firsts, stops, as_refit=as_refit)
        part.net.load_state_dict(alone.model.state_dict())
    return learned
