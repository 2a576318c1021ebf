"""Where the built-in configs are."""

from pathlib import Path

_PACKAGE = Path(__file__).parents[1]
# In a checkout, the top-level folder is the live one; a wheel carries its own copy.
CONF_DIR = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parents[1] / "conf"
