"""For a back-test that refits: the predictors that would have served at past origins."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
from tqdm import tqdm

from varicast.data.timeline import first_rows_after
from varicast.data.windows import Windows
from varicast.evaluation.held_out import windows_between
from varicast.evaluation.origins import aligned_ticks
from varicast.evaluation.scoring import Stages, evaluate
from varicast.inference.checkpoint import Checkpoint
from varicast.training.fit import seeded
from varicast.training.trainer import placement_of
from varicast.updating.learning import NewErrors, Recipe, dataset_of, learn


def refitted_stages(
    stored: Checkpoint, recipe: Recipe, every: int, windows: Windows, *, bar: bool
) -> Stages:
    """Pair `windows`, in time order, with their predictors.

    The scored weights are refitted on the rows before the first origin, as a run does, and then
    updated at `every` so many origins.
    """
    store, times = windows.store, aligned_ticks(windows, windows.origins)
    panel, dataset = store.series, dataset_of(store.series, store.scaler, recipe.settings)
    dataset.store.first_row = store.first_row
    served, seen = (
        stored.predictor.to(placement_of(recipe.settings).device),
        dataset.splits["train"].stops,
    )
    stages = list(pairwise([*np.unique(times, return_index=True)[1][::every], len(times)]))
    for first, following in tqdm(stages, "refitting", leave=False, disable=None if bar else True):
        before = np.full(panel.series_count, times[first] - 1)
        stops = first_rows_after(panel, lambda _, rows: aligned_ticks(windows, rows), before)
        stops = np.minimum(stops, dataset.ends)
        seen = np.minimum(seen, stops)
        if first and len(unseen := windows_between(stored, panel, seen, stops, store.first_row)):
            errors = NewErrors(served, unseen)
            evaluate(served, unseen, held_out=False, baselines=False, observer=errors)
            served = errors.recalibrated()
        with seeded(recipe.settings):
            served, seen = learn(served, dataset, recipe, seen, stops, as_refit=not first), stops
        yield served, replace(windows, origins=windows.origins[first:following])
