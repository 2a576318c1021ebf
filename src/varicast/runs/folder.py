"""A run's folder and its `result.json`."""

import json
import zipfile
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Self

from filelock import BaseFileLock, FileLock

from varicast.config.options import ROOT_OPTIONS
from varicast.config.schema import Settings
from varicast.errors import UserError
from varicast.files import write_text
from varicast.runs.identity import Identity, deciding_config

FORMAT = 1

Record = dict[str, Any]
"""The contents of a `result.json`."""


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")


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
        if record is None or record.get("status") != "ok":
            return None
        deleted = not need_weights and not self.checkpoint.exists()
        return record if deleted or zipfile.is_zipfile(self.checkpoint) else None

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
        except OSError:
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
                "checksum": identity.data_checksum,
                "as_published": identity.as_published,
            },
            "code": identity.code_checksum,
            "finished": _now(),
            "config": deciding_config(settings),
        }
        write_text(self.result, json.dumps(record, indent=1, allow_nan=False) + "\n")
        return record | {"folder": str(self.path)}


def read_records(folder: Path) -> list[Record]:
    """The records of all runs in `folder` and below. Other programs' files are passed over."""
    found = (RunFolder(path.parent).with_last_use() for path in sorted(folder.rglob("result.json")))
    records = [
        record for record in found if record and {"format", "config", "code"} <= record.keys()
    ]
    if not records:
        raise UserError(f"There are no runs in {folder}.")
    if newer := [record for record in records if record["format"] > FORMAT]:
        raise UserError(f"{newer[0]['folder']} is from a newer varicast. Upgrade to read it.")
    return records
