"""Check that a `result.json` holds what its readers rely on."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, ValidationError


class _Checked(BaseModel):
    model_config = ConfigDict(strict=True, allow_inf_nan=False)


class _Errors(_Checked):
    mse: float
    mae: float


class _Scores(_Errors):
    windows: int = 0
    original: _Errors | None = None


class _Data(_Checked):
    file: str | None
    path: str | None = None
    checksum: str | None
    as_published: bool


class _Config(_Checked):
    model: dict[str, Any]
    dataset: dict[str, Any]
    choices: dict[str, Any] = {}
    sampling: dict[str, float] = {}


class _Run(_Checked):
    format: int
    status: Literal["ok", "failed"]
    id: str
    model: str
    dataset: str
    attention: str | None
    inverted: bool | None
    ablation: str | None
    seq_len: int
    pred_len: int
    features: str
    seed: int
    data: _Data
    code: str
    code_parts: dict[str, str] = {}
    finished: str
    config: _Config


class _Failed(_Run):
    error: str


class _Finished(_Run):
    val: _Scores
    test: _Scores | None
    naive: _Scores | None = None
    notes: list[str] = []
    params: int | None = None
    seconds: float = 0
    step_ms: dict[str, float | None] = {}
    train_memory_mb: float | None = None
    environment: dict[str, Any] = {}


class _ReusableScores(_Errors):
    windows: int
    original: _Errors


class _Environment(_Checked):
    device: str
    precision: str


class _Reusable(_Checked):
    val: _ReusableScores
    test: _ReusableScores | None
    naive: _ReusableScores
    notes: list[str]
    params: int
    epochs: int
    best_epoch: int | None
    seconds: float
    environment: _Environment


def first_problem(record: dict[str, Any], *, for_reuse: bool = False) -> str | None:
    """The first key that is missing or has a wrong value, with the reason; None if all is well.

    Reusing a run needs more keys than the tables do, and `for_reuse` asks for those too.
    """
    try:
        (_Failed if record.get("status") == "failed" else _Finished).model_validate(record)
        if for_reuse:
            _Reusable.model_validate(record)
    except ValidationError as error:
        first = error.errors()[0]
        problem = "missing" if first["type"] == "missing" else "not valid"
        return f"{'.'.join(map(str, first['loc']))} is {problem}"
    return None
