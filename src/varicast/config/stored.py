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


def dataset_defaults(file: str) -> dict[str, Any]:
    """The values of a file in `conf/dataset`, read without the slow import of OmegaConf."""
    paths = (CONF_DIR / "dataset" / f"{name}.yaml" for name in ("base/series", file))
    base, own = (yaml.safe_load(path.read_bytes()) for path in paths)
    return base | own


def stored_dataset(stored: Mapping[str, Any]) -> DatasetConfig:
    """Keys that are newer than the run take their defaults, and those that are gone are dropped."""
    kind, file = _SOURCES[stored["source"]]
    values = dataset_defaults(file) if kind.model_fields.keys() - stored.keys() else {}
    values |= stored
    return check_section(kind, "dataset", {k: values[k] for k in values.keys() & kind.model_fields})
