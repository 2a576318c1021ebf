"""The reader's options for a table that no run's config describes."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from varicast.config.checks import check_section
from varicast.config.schema import TableConfig, TableOptions
from varicast.config.stored import dataset_defaults


def table_options(overrides: Mapping[str, Any]) -> TableOptions:
    """The defaults of `dataset=csv`, with `overrides`."""
    defaults = {key: dataset_defaults("csv")[key] for key in TableOptions.model_fields}
    return check_section(TableOptions, "dataset", defaults | dict(overrides))


def table_config(path: Path, overrides: Mapping[str, Any]) -> TableConfig:
    """The same, with the keys that say what a run forecasts."""
    defaults = {key: dataset_defaults("csv")[key] for key in TableConfig.model_fields}
    return check_section(TableConfig, "dataset", defaults | {**overrides, "path": str(path)})
