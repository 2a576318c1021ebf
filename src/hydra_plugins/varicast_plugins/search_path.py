"""Add the config folders of a running varicast command to Hydra's search path."""

from hydra.core.config_search_path import ConfigSearchPath
from hydra.plugins.search_path_plugin import SearchPathPlugin

from varicast.config.paths import search_folders


class VaricastSearchPath(SearchPathPlugin):
    def manipulate_search_path(self, search_path: ConfigSearchPath) -> None:
        for folder in search_folders.get():
            search_path.append("varicast", f"file://{folder}")
