"""The papers' names for our variants, and the scores that the papers report."""

import csv
from functools import cache
from pathlib import Path
from typing import NamedTuple

from varicast.runs.folder import Record

_BY_ATTENTION = {
    None: "transformer",
    "full": "transformer",
    "flash": "flashformer",
    "probsparse": "informer",
    "lsh": "reformer",
    "flow": "flowformer",
}


class Published(NamedTuple):
    mse: float
    mae: float
    source: str


def variant(record: Record) -> str:
    """Such as `informer`, `iflowformer` or `jtft tdr`."""
    model, attention, inverted = record["model"], record["attention"], record["inverted"]
    if model in ("itransformer", "transformer"):
        name = _BY_ATTENTION.get(attention, f"transformer {attention}")
        words: list[str | None] = [f"i{name}" if inverted else name]
    else:
        form = {True: "inverted", False: "plain"}.get(inverted)
        words = [model, attention, form]
    words.append(None if record["ablation"] == "baseline" else record["ablation"])
    return " ".join(str(word) for word in words if word)


@cache
def _figures() -> dict[tuple[str, ...], Published]:
    with Path(__file__).with_name("published.csv").open(encoding="utf-8", newline="") as file:
        _, *rows = csv.reader(file)
    return {
        tuple(key): Published(float(mse), float(mae), source) for *key, mse, mae, source in rows
    }


def _scores_published_columns(record: Record) -> bool:
    """All of them, or an electricity market's price."""
    if record["dataset"].startswith("epf_"):
        return record["features"] == "MS" and record["config"]["dataset"]["target"] == ["OT"]
    return bool(record["features"] == "M")


@cache
def _horizons(dataset: str) -> list[int]:
    return sorted({int(key[3]) for key in _figures() if key[1] == dataset and key[3] != "avg"})


def published(record: Record, horizon: str | None = None) -> Published | None:
    """The paper's score, if the run has its file, split, variates and lengths, all in full."""
    if not record["data"]["as_published"] or not _scores_published_columns(record):
        return None
    if any(0 < share < 1 for share in record["config"].get("sampling", {}).values()):
        return None
    lengths = (str(record["seq_len"]), horizon or str(record["pred_len"]))
    return _figures().get((variant(record), record["dataset"], *lengths))


def published_average(records: list[Record]) -> Published | None:
    """The paper's mean over horizons, if `records` has one run for each of its four."""
    if sorted(record["pred_len"] for record in records) != _horizons(records[0]["dataset"]):
        return None
    figures = {published(record, "avg") for record in records}
    return figures.pop() if len(figures) == 1 else None
