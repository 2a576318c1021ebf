"""Parse overrides as people type them, and expand a sweep into combinations."""

import itertools
import re
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, Quote, QuotedString
from hydra.errors import OverrideParseException
from omegaconf import OmegaConf

from varicast.errors import UserError

_FOLDER_KEYS = ("output_dir", "data_dir", "hydra.run.dir", "hydra.sweep.dir", "update")
_FILE_KEYS = ("dataset.path", "ckpt_path")


def parse_overrides(overrides: Sequence[str], parser: OverridesParser) -> list[Override]:
    if "model=tslib" in overrides:  # a user's class may read a field of any name
        overrides = [re.sub(r"^model\.", "++model.", override) for override in overrides]
    return [_parse(override, parser) for override in overrides]


def _parse(override: str, parser: OverridesParser) -> Override:
    # Any `trainer.*` key may be set without Hydra's `+`; they are checked against Trainer.
    override = re.sub(r"^\+?trainer\.", "++trainer.", override)
    # These groups are in the defaults list, where Hydra would refuse the usual `+`.
    override = re.sub(r"^\+(experiment|callbacks|logger)=", r"\1=", override)
    override = "preset=none" if override == "~preset" else override  # Hydra 1.4 cannot delete it
    key, _, value = override.partition("=")
    if key in _FOLDER_KEYS + _FILE_KEYS and not value.startswith(("'", '"')):
        # To Hydra, a comma would start a sweep and a backslash an escape.
        if (key in _FOLDER_KEYS and override != "update=null") or _exists(value):
            override = f"{key}={quoted(value)}"
        elif "\\" in value:
            override = _with_quotes(override)
    for spelling in (override, _with_quotes(override)):
        with suppress(OverrideParseException):
            return parser.parse_overrides([spelling])[0]
    raise UserError(
        f"Cannot read {override}. Write key=value, and quote an odd value: \"key='...'\"."
    )


def _exists(path: str) -> bool:
    with suppress(OSError):  # a list of many files is too long for a name
        return Path(path).expanduser().exists()
    return False


def combinations(grid: Sequence[Override]) -> list[tuple[str, ...]]:
    """Every combination of the swept values. Of two overrides of one key, the later counts."""
    axes = {}
    for item in grid:
        key = item.get_key_element()
        if not item.is_sweep_override():
            axes[key] = [str(item.input_line)]
        elif item.is_discrete_sweep():
            axes[key] = [f"{key}={value}" for value in item.sweep_string_iterator()]
        else:
            raise UserError(
                f"{item.input_line} is for a search. Add search.trials=30, or list {key}=a,b."
            )
    if not all(axes.values()):
        raise UserError("The sweep is empty: a range or glob in it has no values.")
    return list(itertools.product(*axes.values()))


def as_typed(overrides: Any) -> tuple[str, ...]:
    """A list of `hydra.overrides` as text, with its interpolations unresolved."""
    return tuple(map(str, OmegaConf.to_container(overrides) or ()))


def key_of(override: str) -> str:
    return override.partition("=")[0].lstrip("+~")


@lru_cache(maxsize=4096)
def value_of(override: str) -> object:
    return OverridesParser.create().parse_override(override).value()


def quoted(text: str) -> str:
    return QuotedString(text, Quote.single).with_quotes()


def _with_quotes(override: str) -> str:
    """Quote each item of the value: Hydra takes no bare `données.csv` or `T (degC)`."""
    key, equals, value = override.partition("=")
    listed = value.startswith("[") and value.endswith("]")
    items = (value[1:-1] if listed else value).split(",")
    text = ",".join(quoted(item.strip()) for item in items)
    return f"{key}{equals}[{text}]" if listed else f"{key}{equals}{text}"
