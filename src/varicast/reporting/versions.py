"""Find the runs that newer code or data has superseded.

Only finished runs decide which version is current, so a failure hides nothing.
"""

import json
import re
from collections.abc import Iterator, Sequence
from pathlib import PureWindowsPath
from typing import Any

from varicast.reporting.published import variant
from varicast.runs.folder import Record


def last_use(record: Record) -> str:
    return str(record.get("used", record["finished"]))


class Versions:
    """The current version of each model's code and of each data file."""

    def __init__(self, records: Sequence[Record]) -> None:
        self._paths = {r["data"]["checksum"]: path for r in records if (path := _known_path(r))}
        self._code: dict[tuple[str, str], tuple[str, str]] = {}
        self._data: dict[str, tuple[str, str]] = {}
        for record in sorted(records, key=lambda r: (r["status"] == "ok", last_use(r))):
            # A failed run sets a version only where no run has finished.
            used = last_use(record)
            self._code.update({part: (sum_, used) for part, sum_ in _code_parts(record).items()})
            if checksum := record["data"]["checksum"]:
                self._data[self._file(record)] = (checksum, used)
        # Copies of one file, as in a project that has moved, are one dataset.
        self._current_files = {checksum: file for file, (checksum, _) in self._data.items()}
        self._names = _short_names(list(self._current_files.values()))

    def _file(self, record: Record) -> str:
        data = record["data"]
        # Without its folder, a relative name may mean another file whenever the contents differ.
        unplaced = f"{data['file']} ({data['checksum'][:6]})"
        return _known_path(record) or self._paths.get(data["checksum"], unplaced)

    def file_name(self, record: Record) -> str:
        """The shortest name that tells the run's file from the others; empty for generated data."""
        if not (checksum := record["data"]["checksum"]):
            return ""
        if checksum not in self._current_files:
            checksum = self._data[self._file(record)][0]
        return self._names[self._current_files[checksum]]

    def change(self, record: Record) -> tuple[str, bool]:
        """What differs from the current version (`code`, `data` or ""), and if the run is older."""
        checksum, used = record["data"]["checksum"], last_use(record)
        if checksum and checksum not in self._current_files:
            return "data", self._data[self._file(record)][1] >= used
        for part, checksum in _code_parts(record).items():
            if self._code[part][0] != checksum:
                return "code", self._code[part][1] >= used
        return "", False


def _known_path(record: Record) -> str | None:
    data = record["data"]
    file = data["file"] or ""
    # A benchmark's name is relative to `data_dir`, and means one file everywhere.
    placed = record["config"]["dataset"].get("source") != "table" or PureWindowsPath(file).root
    return data.get("path") or (file if placed else None)


def _short_names(files: Sequence[str]) -> dict[str, str]:
    """The fewest trailing parts of each path that no other path ends in."""

    def endings(file: str) -> Iterator[str]:
        # A Windows path splits at either kind of slash.
        parts = PureWindowsPath(re.sub(r" \([0-9a-f]{6}\)$", "", file)).parts
        yield from ("/".join(parts[-count:]) for count in range(1, len(parts) + 1))
        yield file

    own = {file: list(endings(file)) for file in files}
    return {
        file: next(
            (name for name in names if not any(name in own[o] for o in own if o != file)), file
        )
        for file, names in own.items()
    }


def _targets(node: Any) -> Iterator[str]:
    if isinstance(node, dict):
        if "_target_" in node:
            yield str(node["_target_"])
        node = list(node.values())
    if isinstance(node, list):
        for child in node:
            yield from _targets(child)


def _code_parts(record: Record) -> dict[tuple[str, str], str]:
    """Checksums by the model and the part of its code."""
    config, parts = record["config"], record.get("code_parts")
    # Format 1 has one checksum, which compares only between runs that name the same classes.
    checksums = parts or {json.dumps(sorted(_targets(config))): record["code"]}
    model = str(config["model"].get("_target_", record["model"]))
    # A record with parts and one without come from different releases.
    release = {(name, "release"): str(bool(parts)) for name in (record["model"], variant(record))}
    return release | {(model, name): checksum for name, checksum in checksums.items()}
