"""A run's folder and its `result.json`."""

import json
import logging
import os
import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Self

from filelock import BaseFileLock, FileLock

from varicast.config.schema import Settings, TableConfig
from varicast.errors import NoRun, UserError
from varicast.files import is_intact_archive, write_text
from varicast.runs.identity import Identity, hashed_config
from varicast.runs.migrate import RESULT_FORMAT, RESULT_STEPS, migrate
from varicast.runs.tasks import require_one_task
from varicast.runs.validation import first_problem

log = logging.getLogger(__name__)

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
        own = cls(output_dir / f"{label}-{run_id}")
        if own.log.exists():
            return own
        others = map(cls, sorted(output_dir.glob(f"*-{run_id}")))
        return next((other for other in others if other.log.exists()), own)

    @classmethod
    def checkpoint_of(cls, run: str | os.PathLike[str]) -> Path:
        """The `best.ckpt` of `run`: a run's folder, the checkpoint itself, or an output folder."""
        path = Path(run).expanduser()
        if not path.is_dir():
            return path
        own = cls(path)
        is_run = own.checkpoint.exists() or (own.config.exists() and own.log.exists())
        return (own if is_run or own.finished() else cls.newest_in(path)).checkpoint

    @classmethod
    def newest_in(cls, output_dir: Path) -> Self:
        """The run with weights that was last trained or reused. All must share their task."""
        records = [record for record in _records(output_dir) if record["status"] == "ok"]
        records.sort(key=lambda record: record.get("used") or record["finished"], reverse=True)
        require_one_task(records, output_dir)
        for record in records:
            if (folder := cls(Path(record["folder"]))).finished(need_weights=True):
                return folder
        raise NoRun(f"There is no finished run with a best.ckpt in {output_dir}.")

    def for_run(self, run_id: str) -> Self:
        """The folder of `run_id` beside this one, or this one itself if a user has named it."""
        named = re.fullmatch(r"(.*)-[0-9a-f]{10}", self.path.name)
        return self.find(self.path.parent, named[1], run_id) if named else self

    def _was_started_by(self, run_id: str) -> bool:
        with suppress(OSError):
            return self.config.read_bytes().startswith(f"# run {run_id}\n".encode())
        return False

    def require_own(self, run_id: str) -> None:
        """Refuse a folder, named by a user, that holds another run or another program's files."""
        if self.id == run_id or self._was_started_by(run_id):
            return
        taken = any(map(Path.exists, (self.config, self.result, self.checkpoint)))
        if self.finished() or (taken and not self.log.exists()):
            raise UserError(f"{self.path} holds another run. Name another folder, or delete it.")

    def start(self, run_id: str, config: str) -> None:
        self.path.mkdir(parents=True, exist_ok=True)
        if not self._was_started_by(run_id):
            self.last_epoch.unlink(missing_ok=True)
        write_text(self.config, f"# run {run_id}\n{config}")

    @property
    def id(self) -> str:
        """The run's id, or the whole name of a folder that a user has named."""
        return re.sub(r".*-(?=[0-9a-f]{10}$)", "", self.path.name)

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
    def forecasts(self) -> Path:
        """The cached forecasts of a costly member, which its ensemble reads."""
        return self.path / "forecasts.pt"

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
            record = json.loads(self.result.read_bytes()) | {"folder": str(self.path)}
        except (OSError, ValueError, TypeError):
            return None
        with suppress(
            LookupError, TypeError, AttributeError, UserError
        ):  # `first_problem` will say why
            return migrate(record, RESULT_STEPS, self.result)
        return record

    def finished(self, *, need_weights: bool = False) -> Record | None:
        """The record of a run that succeeded. Its checkpoint may be deleted, but not damaged."""
        record = self.read()
        if record is None or record.get("status") != "ok" or first_problem(record, for_reuse=True):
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

    def record(self, settings: Settings, identity: Identity, status: str, **facts: Any) -> Record:
        """Build a record. `facts` are a `Result`, or the `error` of a failed run."""
        return {
            "format": RESULT_FORMAT,
            "status": status,
            "id": identity.id,
            **settings.choices.model_dump(include={"model", "dataset", "attention", "ablation"}),
            "inverted": settings.model.get("inverted"),
            **settings.model_dump(include={"seq_len", "pred_len", "features", "seed", "role"}),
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
            "config": hashed_config(settings),
            "folder": str(self.path),
        }

    def write(self, record: Record) -> Record:
        stored = {key: value for key, value in record.items() if key != "folder"}
        write_text(self.result, json.dumps(stored, indent=1, allow_nan=False) + "\n")
        return record


def read_records(folder: Path) -> list[Record]:
    """The records of all runs in `folder` and below, but for trials and members.

    A damaged record is left out with a warning, and another program's file without one.
    """
    if not (records := _records(folder)):
        raise UserError(f"There are no runs in {folder}.")
    return records


def _records(folder: Path) -> list[Record]:
    records = []
    for path in sorted(folder.rglob("result.json")):
        run = RunFolder(path.parent)
        record = run.with_last_use() or {}
        if len({"format", "config", "code"} & record.keys()) < 2 and not run.log.exists():
            continue
        if isinstance(record.get("format"), int) and record["format"] > RESULT_FORMAT:
            raise UserError(f"{run.path} is from a newer varicast. Upgrade to read it.")
        if problem := first_problem(record) if record else "it cannot be read":
            log.warning("%s is left out: %s. Its command trains it again.", path, problem)
        elif record.get("role", "run") == "run":
            records.append(record)
    return records
