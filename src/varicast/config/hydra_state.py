"""Use Hydra without disturbing a host program that uses it too, in 1.3 and 1.4 alike."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import hydra
from hydra import version
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.utils import setup_globals

from varicast.config.paths import search_folders

# Hydra 1.3 warns without this argument, and 1.4 with it.
VERSION_BASE: dict[str, Any] = {"version_base": "1.3"} if hydra.__version__ < "1.4" else {}


@contextmanager
def isolated_hydra(*folders: Path) -> Iterator[None]:
    """Set Hydra's global state aside, and add `folders` to its search path."""
    singletons: Any = (GlobalHydra, HydraConfig, version.VersionBase)
    saved = [dict(vars(singleton.instance())) for singleton in singletons]
    token = search_folders.set(folders)
    try:
        GlobalHydra.instance().clear()
        if VERSION_BASE:
            version.setbase(VERSION_BASE["version_base"])
        setup_globals()
        yield
    finally:
        search_folders.reset(token)
        for singleton, state in zip(singletons, saved, strict=True):
            vars(singleton.instance()).update(state)
