"""The dataset section of a stored run, under today's schema."""

from collections.abc import Mapping
from functools import cache
from pathlib import PurePosixPath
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


@cache
def dataset_defaults(name: str) -> dict[str, Any]:
    """A file of `conf/dataset` merged over its bases, or nothing if there is no such file.

    It is read without OmegaConf, which is slow to import.
    """
    if not (file := CONF_DIR / "dataset" / f"{name}.yaml").is_file():
        return {}
    own = yaml.safe_load(file.read_bytes())
    merged: dict[str, Any] = {}
    for base in own.get("defaults", ()):
        merged |= dataset_defaults(str(PurePosixPath(name).parent / base))
    return merged | own


def stored_dataset(stored: Mapping[str, Any]) -> DatasetConfig:
    """Keys that are newer than the run take their defaults, and those that are gone are dropped."""
    kind, file = _SOURCES[stored["source"]]
    defaults = dataset_defaults(file) if kind.model_fields.keys() - stored.keys() else {}
    values = defaults | dict(stored)
    return check_section(kind, "dataset", {k: values[k] for k in values.keys() & kind.model_fields})
