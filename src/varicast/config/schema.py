"""The keys of a run and the values that they take. The defaults are in `conf/` alone."""

from pathlib import Path
from typing import Annotated, Any, Literal
from zoneinfo import available_timezones

import platformdirs
from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PositiveInt,
    StrictFloat,
    StrictInt,
    field_validator,
)

RUN_FOLDER = "<run folder>"
"""Stands for `${hydra:runtime.output_dir}` in settings, since the folder is named after them."""


class Section(BaseModel):
    # Hydra reads `name=2024` and `dataset.target=3` as numbers.
    model_config = ConfigDict(
        extra="forbid", frozen=True, coerce_numbers_to_str=True, allow_inf_nan=False
    )


def _listed(value: object) -> object:
    return value if isinstance(value, list | tuple) else [value]


Names = Annotated[tuple[str, ...], BeforeValidator(_listed), Field(min_length=1)]


class SeriesConfig(Section):
    columns: Names | None
    target: Names | None
    split: tuple[int | float, int | float, int | float] | Literal["auto"]
    split_rule: Literal["standard", "pems"]
    freq: str | None
    calendar: str | None
    period: PositiveInt | Literal["auto"]
    horizons: tuple[PositiveInt, ...]
    max_windows: PositiveInt | Literal["auto"] | None = None

    @field_validator("split")
    @classmethod
    def _counts_or_shares(cls, split: Any) -> Any:
        if split == "auto":
            return split
        counts = all(isinstance(part, int) for part in split)
        if min(split[:2]) <= 0 or split[2] < 0 or not (counts or abs(sum(split) - 1) < 1e-9):
            raise ValueError(
                "give three row counts, or three shares that sum to 1; only the last may be 0"
            )
        return split


class BenchmarkConfig(SeriesConfig):
    """A published file, read exactly as the papers read it."""

    source: Literal["benchmark"]
    format: Literal["csv", "matrix", "npz"]
    path: str
    url: str
    checksum: Annotated[str, Field(pattern="^(sha256|md5):[0-9a-f]+$")]
    archive_checksum: str | None
    time_column: str | None
    time_format: str | None
    zero_for: float | None


class TableOptions(Section):
    """How a user's table is read. None leaves a decision to the reader."""

    time_column: Names | None
    day_first: bool | None
    timezone: str | None
    freq: str | None
    max_gap: Annotated[int, Field(ge=0)]
    gaps: Literal["missing", "zero"] | None = None
    id_column: Names | None
    layout: Literal["panel", "wide"] = "panel"
    static: Names | None = None
    future: Names | None
    holidays: str | None
    non_negative: bool
    ids: Names | None
    missing: Annotated[tuple[StrictFloat | str, ...], BeforeValidator(_listed)] | None
    header: bool | None
    decimal: Literal["point", "comma"] | None
    encoding: str | None
    sheet: StrictInt | str | None

    @field_validator("timezone")
    @classmethod
    def _known_zone(cls, name: str | None) -> str | None:
        if name is not None and name not in available_timezones():
            raise ValueError("give a name such as Europe/Berlin")
        return name


class TableConfig(SeriesConfig, TableOptions):
    """A user's own file."""

    source: Literal["table"]
    path: str


class SyntheticConfig(SeriesConfig):
    source: Literal["synthetic"]
    period: PositiveInt
    rows: PositiveInt
    variates: PositiveInt
    lag: Annotated[int, Field(ge=0)]
    noise: Annotated[float, Field(ge=0)]
    seed: Annotated[int, Field(ge=0)]


class TutorialConfig(SeriesConfig):
    source: Literal["tutorial"]
    rows: PositiveInt
    seed: Annotated[int, Field(ge=0)]


DatasetConfig = Annotated[
    BenchmarkConfig | TableConfig | SyntheticConfig | TutorialConfig, Field(discriminator="source")
]


class OptimizerConfig(Section):
    """Further keys are arguments of the optimizer. A key that has no effect is None."""

    model_config = ConfigDict(extra="allow")

    lr: Annotated[float, Field(gt=0)]
    schedule: Literal["halving", "decay", "constant", "cosine", "one_cycle"]
    beta1: Annotated[float, Field(ge=0, lt=1)] | None
    eps: Annotated[float, Field(gt=0)]
    first_epoch_share: Annotated[float, Field(gt=0)] | None
    warmup_epochs: Annotated[int, Field(ge=0)] | None
    weight_decay: Annotated[float, Field(ge=0)]
    averaging: Annotated[float, Field(ge=0, lt=1)]
    pct_start: Annotated[float, Field(gt=0, lt=1)] | None
    decay: Annotated[float, Field(gt=0, le=1)] | None


Share = Annotated[float, Field(gt=0, le=1)]


class SamplingConfig(Section):
    windows: Share
    variates: Share
    fold: Annotated[int, Field(ge=0)]
    batch_variates: Share

    @property
    def varies_variates(self) -> bool:
        return min(self.variates, self.batch_variates) < 1


class EarlyStoppingConfig(Section):
    monitor: Literal["loss", "mse", "mae"]
    patience: PositiveInt | None
    hold_off: Annotated[int, Field(ge=0)]
    restore_best: bool


class SearchConfig(Section):
    trials: Annotated[int, Field(ge=0)]
    pruning: bool


class Choices(Section):
    """Which file of each config group was used."""

    model: str
    dataset: str
    attention: str | None
    ablation: str | None
    loss: str | None
    optimizer: str | None
    preset: str | None
    dataset_unchanged: bool
    """Whether the columns and the split are those of the dataset's own file."""


class Settings(Section):
    """One run's resolved config."""

    choices: Choices
    seq_len: PositiveInt
    context: PositiveInt | None
    pred_len: PositiveInt
    features: Literal["M", "S", "MS"]
    batch_size: PositiveInt
    seed: Annotated[int, Field(ge=0, lt=2**32)]
    precision: Literal["auto", "bf16", 32]
    cuda_graphs: bool | Literal["auto"]
    drop_last: bool
    max_batch_series: PositiveInt | None
    min_epoch_steps: PositiveInt
    ckpt_path: str | None
    update: str | None
    refit: bool
    time_limit: Annotated[float, Field(gt=0)] | None
    huber_delta: Annotated[float, Field(gt=0)] | None
    sampling: SamplingConfig
    optimizer: OptimizerConfig
    early_stopping: EarlyStoppingConfig
    search: SearchConfig
    role: Literal["run", "trial", "member"]
    """A search's trials and an ensemble's members do not count as runs of their own."""
    save_predictions: bool
    jobs: Literal["auto"] | Annotated[int, Field(ge=0)]
    isolate: bool
    dry_run: bool
    name: str
    output_dir: str
    data_dir: str | None
    dataset: DatasetConfig
    # These are checked against the constructors that they name, once torch is loaded.
    model: dict[str, Any]
    loss: dict[str, Any]
    trainer: dict[str, Any]
    callbacks: dict[str, Any] = {}
    logger: dict[str, Any] = {}

    @field_validator("name", "output_dir")
    @classmethod
    def _fits_a_file_system(cls, path: str) -> str:
        if any(len(part.encode()) > 255 for part in Path(path).parts):
            raise ValueError("a folder's name may have at most 255 bytes")
        return path

    @property
    def output_folder(self) -> Path:
        return Path(self.output_dir).expanduser()

    @property
    def data_folder(self) -> Path:
        return data_folder(self.data_dir)


def data_folder(data_dir: str | None) -> Path:
    if not data_dir:
        return platformdirs.user_cache_path("varicast", appauthor=False)
    return Path(data_dir).expanduser()
