"""The table of hyper-parameter settings that competed for a cell of the results."""

from itertools import groupby
from typing import Any

import pandas as pd

from varicast.reporting.names import metric_name
from varicast.reporting.pivot import in_natural_order, number
from varicast.reporting.results import Results, seed_counts
from varicast.reporting.runs import average
from varicast.reporting.table import Cell, Table

_TITLE = "Hyper-parameters: the first of each group, the best on validation, is shown above"


def choices(results: Results) -> Table:
    metric, cell = results.metrics[0], [*results.row, "model"]
    titles = ["dataset", "pred_len", "model", "options", "val MSE", f"test {metric_name(metric)}"]
    table = Table.of_rows(_TITLE, [*titles, "n"], 4, [])
    runs = results.candidates
    runs = runs[runs.groupby(cell)["choice"].transform("max") > 0]
    if runs.empty:
        return table
    keys = [*cell, "choice"]
    val, test = (average(runs, keys, [name]).set_index(keys) for name in ("val", metric))
    failed = runs.assign(failed=~runs["ok"]).groupby(keys)["failed"].sum()
    settings = test.assign(
        val=val["mean"],
        failed=failed,
        count=seed_counts(val.assign(failed=failed, outdated_runs=0)),
    )
    firsts = runs.drop_duplicates(keys)
    rows = firsts[keys].assign(options=_differences(results, firsts, cell)).join(settings, on=keys)
    ordered = in_natural_order(rows, keys).to_dict("records")
    table.sections = [
        [_row(results, setting) for setting in rivals]
        for _, rivals in groupby(ordered, lambda setting: [setting[key] for key in cell])
    ]
    return table


def _row(results: Results, setting: dict[Any, Any]) -> list[Cell]:
    task = results.task_name([setting[key] for key in results.task])
    labels = map(Cell, (task, setting["pred_len"], setting["model"], setting["options"]))
    val, test = Cell(), Cell("failed" if setting["failed"] else "")
    if pd.notna(setting["val"]):
        val = Cell(f"{setting['val']:.4f}", rank=int(setting["choice"] == 0))
    if pd.notna(mean := setting["mean"]):
        deviation = setting["deviation"]
        test = Cell(number(mean), number(deviation, like=mean) if pd.notna(deviation) else "")
    return [*labels, val, test, Cell(setting["count"])]


def _differences(results: Results, runs: pd.DataFrame, cell: list[str]) -> list[str]:
    """For each run, the keys in which the runs of its cell differ, with its values."""
    options = results.runs.options.loc[runs.index]
    differ = options.groupby([runs[key] for key in cell]).transform("nunique") > 1
    texts = []
    for values in options.where(differ).to_dict("records"):
        own = {str(key): value for key, value in values.items() if isinstance(value, str)}
        # A group is named by its choice, and by its class only where the choice is the same.
        hidden = {f"{key}._target_" for key in own}
        texts.append(" ".join(f"{k}={v}" for k, v in own.items() if k not in hidden))
    return texts
