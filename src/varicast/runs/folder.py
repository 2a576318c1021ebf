"""A run's folder and its `result.json`."""

import json
import logging
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Self

from filelock import BaseFileLock, FileLock

from varicast.config.options import ROOT_OPTIONS
from varicast.config.schema import Settings, TableConfig
from varicast.errors import UserError
from varicast.files import is_intact_archive, write_text
from varicast.runs.identity import Identity, deciding_config
from varicast.runs.record import defect

log = logging.getLogger(__name__)

FORMAT = 1

Record = dict[str, Any]
"""The contents of a `result.json`."""


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")


def _resolved_path(settings: Settings) -> str | None:
    """Where a user's table lies. It tells two files of one name apart."""
    if not isinstance(settings.dataset, TableConfig):
        return None
    return str(Path(settings.dataset.path).expanduser().resolve())


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @classmethod
    def find(cls, output_dir: Path, label: str, run_id: str) -> Self:
        """The folder of the run `run_id`, whatever command first named it."""
        return cls(min(output_dir.glob(f"*-{run_id}"), default=output_dir / f"{label}-{run_id}"))

    @property
    def id(self) -> str:
        return self.path.name.rpartition("-")[2]

    @property
    def config(self) -> Path:
        return self.path / "config.yaml"

    @property
    def checkpoint(self) -> Path:
        return self.path / "best.ckpt"

    @property
    def last_epoch(self) -> Path:
        return self.path / "last.ckpt"

    @property
    def progress(self) -> Path:
        return self.path / ".progress"

    @property
    def predictions(self) -> tuple[Path, Path]:
        return self.path / "pred.npy", self.path / "true.npy"

    @property
    def plot(self) -> Path:
        return self.path / "forecast.png"

    @property
    def log(self) -> Path:
        return self.path / "run.log"

    @property
    def result(self) -> Path:
        return self.path / "result.json"

    def read(self) -> Record | None:
        """The run's record with its `folder` added, or None if it has none that can be read."""
        try:
            return json.loads(self.result.read_bytes()) | {"folder": str(self.path)}
        except (OSError, ValueError, TypeError):
            return None

    def finished(self, *, need_weights: bool = False) -> Record | None:
        """The record of a run that succeeded. Its checkpoint may be deleted, but not damaged."""
        record = self.read()
        if record is None or record.get("status") != "ok" or defect(record, whole=True):
            return None
        deleted = not need_weights and not self.checkpoint.exists()
        return record if deleted or is_intact_archive(self.checkpoint) else None

    def clear_progress(self) -> None:
        with suppress(OSError):  # Windows refuses while a sweep reads it
            self.progress.unlink()

    @property
    def _reuse_mark(self) -> Path:
        return self.path.parent / ".reused" / self.id

    def mark_reused(self) -> None:
        """Say that this run's data and code are current again, without touching its files."""
        with suppress(OSError):
            self._reuse_mark.parent.mkdir(exist_ok=True)
            write_text(self._reuse_mark, _now())

    def with_last_use(self) -> Record | None:
        """The record, with `used`: when it was last trained or reused."""
        if (record := self.read()) is None:
            return None
        try:
            return record | {"used": max(self._reuse_mark.read_text(), record.get("finished", ""))}
        except (OSError, TypeError, ValueError):
            return record

    def lock(self) -> BaseFileLock:
        """Held while the run is worked on. The system frees it when its holder dies."""
        return FileLock(self.path.parent / ".locks" / self.id)

    def write(self, settings: Settings, identity: Identity, status: str, **facts: Any) -> Record:
        record = {
            "format": FORMAT,
            "status": status,
            "id": self.id,
            "model": settings.choices.model,
            "dataset": settings.choices.dataset,
            **{key: settings.model.get(key) for key in ROOT_OPTIONS},
            "seq_len": settings.seq_len,
            "pred_len": settings.pred_len,
            "features": settings.features,
            "seed": settings.seed,
            "preset": settings.choices.preset,
            **facts,
            "data": {
                "file": getattr(settings.dataset, "path", None),
                "path": _resolved_path(settings),
                "checksum": identity.data_checksum,
                "as_published": identity.as_published,
            },
            "code": identity.code_checksum,
            "code_parts": identity.code_parts,
            "finished": _now(),
            "config": deciding_config(settings),
        }
        write_text(self.result, json.dumps(record, indent=1, allow_nan=False) + "\n")
        return record | {"folder": str(self.path)}


def read_records(folder: Path) -> list[Record]:
    """The records of all runs in `folder` and below.

    A damaged record is left out with a warning, and another program's file without one.
    """
    records = []
    for path in sorted(folder.rglob("result.json")):
        run = RunFolder(path.parent)
        record = run.with_last_use() or {}
        if len({"format", "config", "code"} & record.keys()) < 2 and not run.log.exists():
            continue
        if isinstance(record.get("format"), int) and record["format"] > FORMAT:
            raise UserError(f"{run.path} is from a newer varicast. Upgrade to read it.")
        if problem := defect(record) if record else "it cannot be read":
            log.warning("%s is left out: %s. Its command trains it again.", path, problem)
        else:
            records.append(record)
    if not records:
        raise UserError(f"There are no runs in {folder}.")
    return records
