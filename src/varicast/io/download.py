"""Fetch a benchmark file on first use."""

import logging
from contextlib import closing
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from urllib.parse import urlsplit

from tqdm import tqdm

from varicast.config.schema import BenchmarkConfig
from varicast.errors import UserError


def local_path(dataset: BenchmarkConfig, data_dir: Path) -> Path:
    return data_dir / Path(dataset.path).expanduser()


def fetch(dataset: BenchmarkConfig, data_dir: Path) -> Path:
    """Return the dataset's file. One that is already there is never replaced."""
    path = local_path(dataset, data_dir)
    if path.exists():
        return path
    if not dataset.url:
        raise UserError(f"There is no {path.absolute()}. For a file of your own, use dataset=csv.")

    import pooch  # with requests, a slow import that most runs do not need

    pooch.get_logger().setLevel(logging.WARNING)
    name = PurePosixPath(urlsplit(dataset.url).path).name
    unpack = None
    if dataset.archive_checksum:
        unpack = pooch.Unzip([path.name]) if name.endswith(".zip") else pooch.Decompress()
    bar = tqdm(
        desc=f"Downloading {name}", total=1, unit="B", unit_scale=True, leave=False, disable=None
    )
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        # The file takes its final name only when it is whole, checked and unpacked.
        with TemporaryDirectory(dir=path.parent, prefix=".download-") as scratch, closing(bar):
            fetched = pooch.retrieve(
                dataset.url,
                dataset.archive_checksum or dataset.checksum,
                fname=name,
                path=scratch,
                processor=unpack,
                downloader=pooch.HTTPDownloader(progressbar=bar, chunk_size=1 << 16),
            )
            Path(fetched[0] if isinstance(fetched, list) else fetched).replace(path)
    except (OSError, ValueError) as error:  # the errors of requests are OSErrors
        raise UserError(
            f"Could not download {name}: {_cause(error)}. Get it from {dataset.url} ,"
            f"{' unpack it,' if unpack else ''} and save it as {path.absolute()}"
            " (or point data_dir at a folder that has it)."
        ) from None
    return path


def _cause(error: Exception) -> str:
    import requests

    match error:
        case requests.HTTPError():
            return f"the server answered {str(error).partition(' for url')[0]}"
        case requests.exceptions.ChunkedEncodingError():
            return "the transfer was cut off"
        case requests.RequestException():
            return "the server cannot be reached"
        case OSError():
            return f"the folder cannot be written ({error.strerror})"
        case _:
            return "its checksum is wrong"
