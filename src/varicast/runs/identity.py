"""What makes two runs the same, and what their folder is called."""

import hashlib
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from varicast.config.schema import Settings

# Where things lie and what is shown cannot change a score. A file counts by its checksum.
_NOT_HASHED: dict[str, Any] = {
    **dict.fromkeys(
        ("name", "output_dir", "data_dir", "save_predictions", "jobs", "isolate", "dry_run"), True
    ),
    "logger": True,
    "search": True,
    "update": True,  # it counts by the checksum of its checkpoint
    "choices": {"preset", "dataset_unchanged"},
    "dataset": {"path", "url", "checksum", "archive_checksum", "horizons"},
    "trainer": {"enable_progress_bar", "enable_model_summary", "log_every_n_steps", "logger"},
}
# Overrides that a folder's name leaves out besides those: it has most of them already.
_UNNAMED = re.compile(
    r"(model|dataset|seq_len|pred_len|seed|ckpt_path|role)$|hydra[./]|logger|search|callbacks\.pruning"
)


def hashed_config(settings: Settings) -> dict[str, Any]:
    """The settings that can change the result, and so go into the run's id."""
    return settings.model_dump(mode="json", exclude=_NOT_HASHED)


@dataclass(frozen=True)
class Identity:
    id: str
    """A hash of all that decides the result."""
    data_checksum: str | None
    as_published: bool
    """Whether the file, its columns and its split are those of the papers."""
    code_checksum: str
    code_parts: dict[str, str] = field(default_factory=dict)
    """See `part_checksums`. Reports tell old code from new by them."""

    @classmethod
    def of(
        cls,
        settings: Settings,
        data: str | None,
        published_file: bool,
        code: str,
        start: str | None = None,
    ) -> Self:
        """`data`, `code` and `start` are checksums: of the file, the source and `ckpt_path`."""
        config = hashed_config(settings) | {"ckpt_path": start}
        text = json.dumps([config, data, code], sort_keys=True)
        as_published = published_file and settings.choices.dataset_unchanged
        return cls(hashlib.sha256(text.encode()).hexdigest()[:10], data, as_published, code)


def run_label(settings: Settings, overrides: Sequence[str]) -> str:
    """A name such as `itransformer_etth1_L96_T192_d_model=128_seed1`, safe on any file system."""
    extras = []
    for override in overrides:
        key, _, value = override.lstrip("+~").partition("=")
        section, _, leaf = key.rpartition(".")
        ignored = _NOT_HASHED.get(key) is True or (
            _NOT_HASHED.get(section) not in (None, True) and leaf in _NOT_HASHED[section]
        )
        if not ignored and not _UNNAMED.match(key):
            extras.append(f"{leaf}={value.lower() if value in ('True', 'False') else value}")
    parts = [
        f"{settings.choices.model}_{settings.choices.dataset}"[:40],
        f"L{settings.seq_len}_T{settings.pred_len}",
        "_".join(extras)[:60],  # Windows allows a path 260 characters
        f"seed{settings.seed}",
    ]
    return re.sub(r"[^\w.=-]+", "-", "_".join(filter(None, parts)))
