"""Zero-shot transfer: score a trained model on a dataset that it was not trained on."""

from dataclasses import replace

import torch

from varicast.data.dataset import SplitDataset
from varicast.data.windows import Windows
from varicast.errors import UserError
from varicast.inference.checkpoint import Checkpoint
from varicast.inference.model import is_tied_to_variates
from varicast.inference.predictor import Predictor


def transferred(stored: Checkpoint, dataset: SplitDataset, name: str) -> tuple[Checkpoint, Windows]:
    """The scored weights under the dataset's own scaler, and its test windows. Nothing is fitted.

    The intervals are the run's, averaged over its targets if the variates are others.
    """
    old, new = stored.shape, dataset.shape
    if old.covariates or old.static:
        raise UserError(f"This model reads known columns or attributes, which {name} lacks.")
    calendar = () if dataset.series.clock is None else old.calendar
    dataset.shape = replace(
        old, variates=new.variates, targets=new.targets, period=new.period, calendar=calendar
    )
    if (windows := dataset.test) is None:
        raise UserError(f"{name} has no test split. Give it rows in dataset.split.")
    same = dataset.series.columns == stored.tail.series.columns and new.targets == old.targets
    untargeted = replace(old, targets=old.targets and (0,))
    with torch.random.fork_rng(devices=[]):
        if not same and is_tied_to_variates(stored.predictor.options, untargeted):
            raise UserError(
                f"This model's weights are tied to its own variates, and {name} has others. Train "
                "on it, or use a model that takes any variates, such as itransformer."
            )
        return replace(stored, predictor=_rebuilt(stored, dataset, name, same)), windows


def _rebuilt(stored: Checkpoint, dataset: SplitDataset, name: str, same: bool) -> Predictor:
    old, shape = stored.predictor, dataset.shape
    model = Predictor.build(old.options, shape, dataset.scaler, old.seed).model.eval()
    try:
        model.load_state_dict(old.model.state_dict())
    except RuntimeError:
        raise UserError(
            f"This model's weights are tied to its own season or calendar, and {name} has another. "
            "Train on it instead."
        ) from None
    intervals = old.intervals
    if intervals and not same:
        mean = intervals.quantiles.mean(-1, keepdim=True)
        intervals = replace(intervals, quantiles=mean.expand(-1, -1, len(shape.scored)))
    return replace(old, model=model, shape=shape, scaler=dataset.scaler, intervals=intervals)
