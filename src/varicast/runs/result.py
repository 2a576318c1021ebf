"""What a finished run has measured. `RunFolder.record` adds what identifies the run."""

from typing import Any, NotRequired, TypedDict

Scores = dict[str, Any]
"""The metrics of one split, which docs/runs.md lists."""


class TrainingStats(TypedDict):
    params: int
    epochs: int
    best_epoch: int | None
    train_steps: int
    train_memory_mb: int | None
    notes: list[str]
    environment: dict[str, Any]


class Result(TrainingStats):
    seconds: float
    step_ms: dict[str, float | None]
    peak_memory_mb: int
    val: Scores
    test: Scores | None
    max_windows: int | None
    rows: int
    first_rows: str
    variates: int
    members: NotRequired[list[dict[str, Any]]]
