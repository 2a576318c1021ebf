"""Where configs are looked for."""

from contextvars import ContextVar
from pathlib import Path

_PACKAGE = Path(__file__).parents[1]
# In a checkout, the top-level folder is the live one; a wheel carries its own copy.
CONF_DIR = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parents[1] / "conf"

search_folders: ContextVar[tuple[Path, ...]] = ContextVar("search_folders", default=())
"""What our plugin adds to Hydra's search path. It is empty outside varicast's commands."""
