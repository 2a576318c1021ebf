"""The reader's options for a table that no run's config describes."""

from collections.abc import Mapping
from functools import cache
from typing import Any

from varicast.config.checks import check_section
from varicast.config.schema import SeriesConfig, TableOptions
from varicast.config.stored import dataset_defaults


@cache
def _defaults() -> dict[str, Any]:
    merged = dataset_defaults("csv")
    return {key: merged[key] for key in TableOptions.model_fields}


def table_options(dataset: SeriesConfig | None, overrides: Mapping[str, Any]) -> TableOptions:
    """Those of `dataset` if it is a user's table, else the defaults; then `overrides`."""
    own = (
        dataset.model_dump(include=set(_defaults()))
        if isinstance(dataset, TableOptions)
        else _defaults()
    )
    return check_section(TableOptions, "dataset", own | dict(overrides))
