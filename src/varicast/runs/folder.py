"""A run's folder and its `result.json`."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from varicast.config.schema import Settings
from varicast.runs.files import write_text
from varicast.runs.identity import deciding_config

FORMAT = 1

Record = dict[str, Any]
"""The contents of a `result.json`."""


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

    def write(self, settings: Settings, status: str, **facts: Any) -> Record:
        record = {
            "format": FORMAT,
            "status": status,
            "id": self.id,
            "model": settings.choices.model,
            "dataset": settings.choices.dataset,
            **{key: settings.model.get(key) for key in ("attention", "inverted", "ablation")},
            "seq_len": settings.seq_len,
            "pred_len": settings.pred_len,
            "features": settings.features,
            "seed": settings.seed,
            "preset": settings.choices.preset,
            **facts,
            "config": deciding_config(settings),
        }
        write_text(self.result, json.dumps(record, indent=1, allow_nan=False) + "\n")
        return record | {"folder": str(self.path)}
