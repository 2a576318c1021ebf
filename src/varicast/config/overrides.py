"""Read overrides as people type them."""

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, Quote, QuotedString
from hydra.errors import OverrideParseException

from varicast.errors import UserError


def parse_overrides(overrides: Sequence[str], parser: OverridesParser) -> list[Override]:
    return [_parse(override, parser) for override in overrides]


def _parse(override: str, parser: OverridesParser) -> Override:
    # Any `trainer.*` key may be set without Hydra's `+`; they are checked against Trainer.
    override = re.sub(r"^\+?trainer\.", "++trainer.", override)
    key, _, value = override.partition("=")
    if _is_one_path(key, value):
        override = f"{key}={quoted(value)}"
    for spelling in (override, _with_quotes(override)):
        try:
            return parser.parse_overrides([spelling])[0]
        except OverrideParseException:
            continue
    raise UserError(
        f"Cannot read {override}. Write key=value, and quote an odd value: \"key='...'\"."
    )


def _is_one_path(key: str, value: str) -> bool:
    """A comma in a path would otherwise start a sweep."""
    if "," not in value or value[0] in "'\"":
        return False
    with suppress(OSError):  # a list of many files is too long for a name
        if key == "dataset.path" and Path(value).expanduser().is_file():
            return True
    return key in ("output_dir", "data_dir")


def key_of(override: str) -> str:
    return override.partition("=")[0].lstrip("+~")


def quoted(text: str) -> str:
    return QuotedString(text, Quote.single).with_quotes()


def _with_quotes(override: str) -> str:
    """Quote each item of the value: Hydra takes no bare `données.csv` or `T (degC)`."""
    key, equals, value = override.partition("=")
    listed = value.startswith("[") and value.endswith("]")
    items = (value[1:-1] if listed else value).split(",")
    text = ",".join(quoted(item.strip()) for item in items)
    return f"{key}{equals}[{text}]" if listed else f"{key}{equals}{text}"
