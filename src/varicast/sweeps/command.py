"""Start a Hydra app from a command line or from Python, so that mistakes get one-line messages."""

import argparse
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from textwrap import fill

import hydra
from hydra.core.override_parser.types import Override

from varicast.config.composer import Composer
from varicast.config.hydra_state import VERSION_BASE, isolated_hydra
from varicast.config.job import as_user_errors
from varicast.config.overrides import quoted
from varicast.config.paths import CONF_DIR
from varicast.errors import UserError
from varicast.host import working_folder_importable
from varicast.runs.folder import Record
from varicast.sweeps.task import Command, command, run_job

App = Callable[[], object]
"""A function under `@hydra.main`."""

_GROUPS = ("dataset", "model", "attention", "ablation", "loss", "optimizer", "callbacks", "logger")


def parse_flags(argv: Sequence[str]) -> argparse.Namespace:
    """Hydra's flags and ours, wherever they stand among the overrides."""
    parser = argparse.ArgumentParser("varicast train", add_help=False, allow_abbrev=False)
    parser.add_argument("overrides", nargs="*")
    for names in ("-m --multirun", "-r --run", "--dry-run", "--resolve", "-h --help"):
        parser.add_argument(*names.split(), action="store_true")
    for names in ("--hydra-help", "--version", "-sc --shell-completion"):
        parser.add_argument(*names.split(), action="store_true")
    for names in ("-cd --config-dir", "-cp --config-path", "-cn --config-name"):
        parser.add_argument(*names.split())
    parser.add_argument("-c", "--cfg")
    parser.add_argument("-p", "--package")
    parser.add_argument("-i", "--info", nargs="?", const="all")
    flags, unknown = parser.parse_known_intermixed_args(argv)
    if unknown:
        raise UserError(f"Unknown flag {unknown[0]}. Settings are written key=value; see --help.")
    if flags.dry_run:
        flags.overrides.append("dry_run=true")
    return flags


def open_composer(flags: argparse.Namespace) -> Composer:
    return Composer.open(*_folders(flags), config_name=flags.config_name or "config")


def run_command(
    flags: argparse.Namespace, app: App | None = None, *, show: bool
) -> tuple[list[Record], bool]:
    """Run the command. Returns its runs' records, and whether our sweeper has reported them."""
    current = Command(show)
    token = command.set(current)
    try:
        with isolated_hydra(*_folders(flags)), working_folder_importable():
            return current.records, _dispatch(flags, app)
    finally:
        command.reset(token)


def _dispatch(flags: argparse.Namespace, own_app: App | None) -> bool:
    app = own_app or hydra.main(str(CONF_DIR), "config", **VERSION_BASE)(run_job)

    def call(*words: str) -> None:
        named = {"--config-dir": flags.config_dir, "--config-path": flags.config_path}
        given = [
            f"{flag}={Path(path).expanduser().resolve()}" for flag, path in named.items() if path
        ]
        with (
            _argv(*given, f"--config-name={flags.config_name or 'config'}", *words),
            as_user_errors(),
        ):
            app()

    if flags.shell_completion:
        with _argv("--shell-completion", *flags.overrides):
            app()
        return False
    composer = open_composer(flags)
    if info := _info_flags(flags, composer):
        with suppress(SystemExit):  # Hydra exits after its help
            call(*info)
        return False
    parsed = composer.parse(flags.overrides)
    config, unknown = composer.primary(parsed)
    multirun = flags.multirun or config.hydra.mode == hydra.types.RunMode.MULTIRUN
    if multirun and any(item.key_or_group == "update" for item in parsed):
        raise UserError("update= continues one run. Drop -m, and give a command for each run.")
    if not multirun and (run := config.get("update")) is not None:
        from varicast.sweeps.update import run_update

        run_update(composer, flags.overrides, str(run))
        return False
    if not multirun:
        jobs = composer.jobs(flags.overrides)
        from varicast.sweeps.sweep import run_single

        # With the built-in configs alone, Hydra would add nothing but two more compositions.
        own = (own_app, flags.config_dir, flags.config_path, config.hydra.overrides.hydra)
        run_single(jobs, call if any(own) else None)
        return False
    if config.hydra.runtime.choices["hydra/sweeper"] == "varicast":
        call("--multirun", *(_for_our_sweeper(item, unknown) for item in parsed))
        return True
    for error in unknown.values():
        raise error
    log = ["hydra/hydra_logging=default"] if command.get().show else []
    call("--multirun", *log, *(str(item.input_line) for item in parsed))
    return False


def _for_our_sweeper(item: Override, unknown: dict[str, UserError]) -> str:
    """Wrap a value that Hydra would refuse in `choice()`, so that it reaches the sweeper."""
    key, _, value = str(item.input_line).partition("=")
    if item.key_or_group in unknown and item.is_hydra_override():
        raise unknown[item.key_or_group]
    is_part = key == "experiment" and "." in value
    if (item.key_or_group in unknown or is_part) and not item.is_sweep_override():
        return f"{key}=choice({value})"
    return str(item.input_line)


def _info_flags(flags: argparse.Namespace, composer: Composer) -> list[str]:
    """The words that make Hydra print its help or the config, if the command asks for that."""
    words = [f"--{name}={getattr(flags, name)}" for name in ("cfg", "info") if getattr(flags, name)]
    words += [
        f"--{n.replace('_', '-')}" for n in ("help", "hydra_help", "version") if getattr(flags, n)
    ]
    if not words:
        return []
    overrides = [str(item.input_line) for item in composer.parse(flags.overrides)]
    if flags.cfg and not flags.multirun and not any(x.startswith("experiment=") for x in overrides):
        composer.jobs(overrides)  # for its checks
    elif flags.multirun or any(item.startswith("experiment=") for item in overrides):
        overrides = list(composer.first_job(overrides).overrides)
    if flags.help:
        lines = (f"{g}: {', '.join(composer.options(g))}" for g in (*_GROUPS, "experiment"))
        choices = "\n".join(fill(line, 100, subsequent_indent="  ") for line in lines)
        overrides.append(f"hydra.help.header={quoted(choices)}")
    if flags.resolve:
        words.append("--resolve")
    return [*words, *([f"--package={flags.package}"] if flags.package else []), *overrides]


def _folders(flags: argparse.Namespace) -> list[Path]:
    """Hydra's search path, in its order. The built-in groups are always on it."""
    main = Path(flags.config_path or CONF_DIR).expanduser().resolve()
    if not main.is_dir():
        raise UserError(f"--config-path {main} is not a folder.")
    if flags.config_dir is None:
        return [main, CONF_DIR]
    own = Path(flags.config_dir).expanduser().resolve()
    if not own.is_dir():
        raise UserError(f"--config-dir {own} is not a folder.")
    for file in own.glob("*/**/*.yaml") if own != CONF_DIR else ():
        if (CONF_DIR / file.relative_to(own)).exists():  # Hydra would silently take ours
            raise UserError(f"{file} has the name of a built-in config. Rename it.")
    return [main, CONF_DIR, own]


@contextmanager
def _argv(*words: str) -> Iterator[None]:
    """`hydra.main` reads `sys.argv`, and lets exceptions through only with this variable set."""
    argv, before = sys.argv, os.environ.get("HYDRA_FULL_ERROR")
    sys.argv, os.environ["HYDRA_FULL_ERROR"] = [*argv[:1], *words], "1"
    try:
        yield
    finally:
        sys.argv = argv
        os.environ.pop("HYDRA_FULL_ERROR")
        if before is not None:
            os.environ["HYDRA_FULL_ERROR"] = before
