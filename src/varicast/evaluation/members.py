"""Assemble an ensemble from its members' runs, refit it, and score the members side by side."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import torch

from varicast.data.dataset import SplitDataset
from varicast.data.windows import Windows
from varicast.evaluation.scoring import evaluate
from varicast.inference.checkpoint import Checkpoint
from varicast.inference.ensemble import Ensemble
from varicast.inference.intervals import Intervals, calibration_windows
from varicast.inference.memo import Memo
from varicast.inference.predictor import Predictor
from varicast.runs.folder import Record, RunFolder


class MemberRun(NamedTuple):
    name: str
    prior: float
    record: Record
    """One that has not finished needs only a `status` and an `error`."""


class Members:
    """The runs behind one ensemble."""

    def __init__(self, runs: Sequence[MemberRun], seconds: float) -> None:
        self.runs, self.seconds = runs, seconds
        self._finished = [run for run in runs if run.record["status"] == "ok"]
        self._folders = [RunFolder(Path(run.record["folder"])) for run in self._finished]
        self._stored = [Checkpoint.load(folder.checkpoint) for folder in self._folders]

    def assemble(self, dataset: SplitDataset, seed: int) -> Predictor:
        """With the weights that were scored, and weighted by the prior."""
        trained = {
            run.name: {
                "model": stored.predictor.options | {"_partial_": True},
                "seq_len": stored.shape.seq_len,
                "padded": stored.shape.padded,
                "conditions_inputs": stored.predictor.conditions_inputs,
            }
            for run, stored in zip(self._finished, self._stored, strict=True)
        }
        options = {"_target_": f"{Ensemble.__module__}.{Ensemble.__name__}", "trained": trained}
        predictor = Predictor.build(options, dataset.shape, dataset.scaler, seed)
        ensemble = _ensemble(predictor)
        prior = torch.tensor([run.prior for run in self._finished])
        ensemble.prior, ensemble.weights = prior / prior.sum(), prior / prior.sum()
        for part, stored, folder in zip(ensemble.parts, self._stored, self._folders, strict=True):
            assert stored.predictor.intervals is not None
            part.net.load_state_dict(stored.model.state_dict())
            part.intervals.copy_(stored.predictor.intervals.quantiles)
            part.memo = Memo.load(folder.forecasts)
        return predictor

    def refit(self, predictor: Predictor, dataset: SplitDataset) -> Predictor:
        """Weigh on the test windows too, and only then take the members' refitted weights."""
        refitted = predictor.copy()
        ensemble = _ensemble(refitted)
        held_out = [calibration_windows(windows) for windows in _held_out(dataset).values()]
        ensemble.weigh(chain.from_iterable(x.batches(predictor.device) for x in held_out))
        for part, stored in zip(ensemble.parts, self._stored, strict=True):
            part.net.load_state_dict(stored.served.model.state_dict())
            part.memo = None
        return refitted

    def leaderboard(
        self, predictor: Predictor, refitted: Predictor | None, dataset: SplitDataset, *, test: bool
    ) -> list[dict[str, Any]]:
        """`members` of the record: each one's weights, and its scores on the ensemble's windows."""
        scored, served = _ensemble(predictor), _ensemble(refitted or predictor)
        as_given = Intervals.nominal(dataset.shape)
        splits = _held_out(dataset) if test else {"val": dataset.calibration}
        rows = []
        for name, _, record in self.runs:
            kept = ("status", "id", "seconds", "error", "epochs", "best_epoch", "train_steps")
            row = {"model": name} | {key: record[key] for key in kept if key in record}
            if name in scored.names:
                index = scored.names.index(name)
                alone = replace(predictor, model=scored.parts[index], intervals=as_given, memo=None)
                weights = {
                    "prior": scored.prior,
                    "weight": scored.weights,
                    "served_weight": served.weights,
                }
                row |= {key: round(float(values[index]), 4) for key, values in weights.items()}
                for split, windows in splits.items():
                    scores = evaluate(alone, windows, held_out=False, baselines=False).scores
                    row[split] = {key: scores.get(key) for key in ("mse", "mae", "mase", "pinball")}
            rows.append(row)
        return sorted(rows, key=lambda row: -row.get("served_weight", -1))

    @property
    def notes(self) -> list[str]:
        left_out = (run for run in self.runs if run not in self._finished)
        return [f"{run.name} is left out. {run.record['error']}" for run in left_out]


def _ensemble(predictor: Predictor) -> Ensemble:
    assert isinstance(predictor.model, Ensemble)
    return predictor.model


def _held_out(dataset: SplitDataset) -> dict[str, Windows]:
    return {"val": dataset.calibration} | ({"test": dataset.test} if dataset.test else {})
