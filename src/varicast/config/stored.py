"""The dataset section of a stored run, under today's schema."""

from collections.abc import Mapping
from typing import Any

import yaml

from varicast.config.checks import check_section
from varicast.config.paths import CONF_DIR
from varicast.config.schema import (
    BenchmarkConfig,
    DatasetConfig,
    SyntheticConfig,
    TableConfig,
    TutorialConfig,
)

_SOURCES: dict[str, tuple[Any, str]] = {
    "benchmark": (BenchmarkConfig, "base/benchmark"),
    "table": (TableConfig, "csv"),
    "synthetic": (SyntheticConfig, "synthetic"),
    "tutorial": (TutorialConfig, "tutorial"),
}


def stored_dataset(stored: Mapping[str, Any]) -> DatasetConfig:
    """Keys that are newer than the run take their defaults, and those that are gone are dropped."""
    kind, file = _SOURCES[stored["source"]]
    values: dict[str, Any] = {}
    if kind.model_fields.keys() - stored.keys():
        for name in ("base/series", file):
            values |= yaml.safe_load((CONF_DIR / "dataset" / f"{name}.yaml").read_bytes())
    values |= stored
    return check_section(kind, "dataset", {k: values[k] for k in values.keys() & kind.model_fields})
