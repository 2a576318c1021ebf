"""The reader's options for a table that no run's config describes."""

from collections.abc import Mapping
from functools import cache
from typing import Any

from omegaconf import OmegaConf

from varicast.config.checks import check_section
from varicast.config.paths import CONF_DIR
from varicast.config.schema import SeriesConfig, TableOptions


@cache
def _defaults() -> dict[str, Any]:
    files = (CONF_DIR / "dataset" / name for name in ("base/series.yaml", "csv.yaml"))
    merged: Any = OmegaConf.merge(*map(OmegaConf.load, files))
    return {key: merged[key] for key in TableOptions.model_fields}


def table_options(dataset: SeriesConfig | None, overrides: Mapping[str, Any]) -> TableOptions:
    """Those of `dataset` if it is a user's table, else the defaults; then `overrides`."""
    own = (
        dataset.model_dump(include=set(_defaults()))
        if isinstance(dataset, TableOptions)
        else _defaults()
    )
    return check_section(TableOptions, "dataset", own | dict(overrides))
