"""`varicast data`."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, Any

from varicast.errors import UserError

if TYPE_CHECKING:
    from varicast.config.schema import Settings


def add_parser(commands: "argparse._SubParsersAction[argparse.ArgumentParser]") -> None:
    actions = commands.add_parser(
        "data", help="list or download benchmarks, or inspect a file"
    ).add_subparsers(required=True, metavar="ACTION")
    listing = actions.add_parser("list", help="show the datasets, and which files are present")
    listing.set_defaults(command=_list)
    download = actions.add_parser("download", help="fetch benchmark files now")
    download.add_argument("names", nargs="+", metavar="NAME")
    download.set_defaults(command=_download)
    inspect = actions.add_parser("inspect", help="show how a file of your own is read")
    inspect.add_argument("file", type=Path, metavar="FILE")
    add_reader_options(inspect)
    inspect.set_defaults(command=_inspect)
    for parser in (listing, download):
        parser.add_argument("--data-dir", help="default: VARICAST_DATA_DIR, else the user's cache")
        parser.add_argument("--config-dir", help="a folder with dataset/ configs of your own")


def add_reader_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "options", nargs="*", metavar="dataset.KEY=VALUE", help="how to read the file"
    )


def reader_options(args: argparse.Namespace) -> dict[str, Any]:
    if not args.options:  # Hydra is slow to import
        return {}
    from hydra.core.override_parser.overrides_parser import OverridesParser

    from varicast.config.overrides import parse_overrides

    parsed = parse_overrides(args.options, OverridesParser.create())
    return {item.key_or_group.removeprefix("dataset."): item.value() for item in parsed}


def _inspect(args: argparse.Namespace) -> int:
    import pandas as pd

    from varicast.config.tables import table_config
    from varicast.io.tables import load
    from varicast.reporting import terminal

    # The `dataset` words of a training command can be pasted here.
    given = {key: value for key, value in reader_options(args).items() if key != "dataset"}
    series, notes = load(args.file, table_config(args.file, given))
    for note in (f"{len(series):,} rows x {len(series.columns):,} variates.", *notes):
        terminal.say(note)
    rows = [
        [
            str(name),
            f"{values.count():,}",
            *(f"{x:.8g}" for x in (values.mean(), values.min(), values.max())),
        ]
        for name, values in pd.DataFrame(series.values, columns=series.columns, copy=False).items()
    ]
    terminal.print_rows(["variate", "values", "mean", "min", "max"], rows, labels=1)
    return 0


def _settings(args: argparse.Namespace, names: list[str] | None) -> "list[Settings]":
    from varicast.sweeps.command import open_composer, parse_flags

    composer = open_composer(
        parse_flags(["--config-dir", args.config_dir] if args.config_dir else [])
    )
    # `csv` is a template: it has no data until it is given a path.
    names = names or [name for name in composer.options("dataset") if name != "csv"]
    found = [composer.jobs([f"dataset={name}"])[0].settings for name in names]
    update = {"data_dir": args.data_dir} if args.data_dir else {}
    return [settings.model_copy(update=update) for settings in found]


def _list(args: argparse.Namespace) -> int:
    from varicast.io.download import local_path
    from varicast.reporting import terminal

    everything = _settings(args, None)
    rows = []
    for settings in everything:
        dataset = settings.dataset
        state = "your own" if dataset.source == "table" else "generated"
        if dataset.source == "benchmark":
            state = "present" if local_path(dataset, settings.data_folder).exists() else "missing"
        rows.append(
            [settings.choices.dataset, dataset.freq or "", state, getattr(dataset, "path", "")]
        )
    terminal.print_rows(["dataset", "step", "state", "file"], rows, labels=4)
    terminal.say(
        f"Benchmark files are in {everything[0].data_folder}; missing ones download on first use."
    )
    return 0


def _download(args: argparse.Namespace) -> int:
    from varicast.io.download import fetch

    for settings in _settings(args, args.names):
        if settings.dataset.source != "benchmark":
            raise UserError(f"{settings.choices.dataset} has no file to download.")
        print(fetch(settings.dataset, settings.data_folder))
    return 0
