"""Check that the runs of an output folder share their data, model and horizon."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from varicast.errors import UserError

_MOST_LISTED = 8


def require_one_task(records: Sequence[dict[str, Any]], folder: Path) -> None:
    """Refuse runs that differ in their data, model or horizon. `records` begin with the newest."""
    tasks: list[tuple[str, set[str], dict[str, Any]]] = []
    for record in records:
        task, keys = _task(record), _data_keys(record)
        alike = [other for other in tasks if other[0] == task and other[1] & keys]
        if not alike:
            tasks.append((task, keys, record))
            continue
        alike[0][1].update(keys, *(other[1] for other in alike))
        tasks = [other for other in tasks if other not in alike[1:]]
    if len(tasks) > 1:
        lines = [f"\n  {_describe(record)}: {record['folder']}" for *_, record in tasks]
        more = f"\n  and {len(lines) - _MOST_LISTED} more" if len(lines) > _MOST_LISTED else ""
        raise UserError(
            f"{folder} mixes data, models or horizons. Name one run, or give each task its own "
            f"output_dir. The newest of each:{''.join(lines[:_MOST_LISTED])}{more}"
        )


def _task(record: dict[str, Any]) -> str:
    keys = ("model", "attention", "inverted", "ablation", "pred_len", "features")
    dataset = record["config"]["dataset"]
    columns = [dataset.get(key) for key in ("target", "columns", "ids")]
    return json.dumps([*map(record.get, keys), record["config"]["model"].get("cls"), *columns])


def _data_keys(record: dict[str, Any]) -> set[str]:
    """What identifies a run's table. One shared key is enough, since it may grow or move."""
    data = record["data"]
    if not data["checksum"]:  # generated
        return {json.dumps(record["config"]["dataset"], sort_keys=True)}
    keys = (
        data.get("path") or data["file"],
        data["checksum"],
        record.get("first_rows"),
        record["id"],
        record.get("update", {}).get("from"),
    )
    return set(filter(None, keys))


def _describe(record: dict[str, Any]) -> str:
    data = record["data"]["file"] if record["data"].get("path") else record["dataset"]
    return f"{record['model']} on {data}, horizon {record['pred_len']}"
