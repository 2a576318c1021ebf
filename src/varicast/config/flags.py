"""Hydra's command-line flags."""

from argparse import Namespace
from textwrap import fill

from hydra._internal.utils import _run_hydra, get_args_parser
from hydra.core.override_parser.overrides_parser import OverridesParser

from varicast.config.composer import CONFIG_NAME, Composer
from varicast.config.overrides import key_of, parse_overrides, quoted
from varicast.config.paths import CONF_DIR
from varicast.errors import UserError


def parse(argv: list[str]) -> Namespace:
    """Parse flags wherever they stand among the overrides."""
    parser = get_args_parser()
    parser.prog = "varicast train"
    parser.usage = "%(prog)s [-m] [KEY=VALUE ...]"
    parser.add_argument("--dry-run", action="store_true")
    args, unknown = parser.parse_known_intermixed_args(argv)
    if unknown:
        raise UserError(f"Unknown flag {unknown[0]}. Settings are written key=value; see --help.")
    if args.config_path or args.config_name or args.experimental_rerun:
        raise UserError("The main config cannot be replaced. Add to it with --config-dir DIR.")
    args.overrides += ["dry_run=true"] * args.dry_run
    return args


def asks_about_config(args: Namespace) -> bool:
    return any((args.help, args.hydra_help, args.cfg, args.info, args.shell_completion))


def _choices(composer: Composer) -> str:
    """Hydra's own list would bury these under every preset."""
    groups = ("dataset", "model", "experiment")
    lines = (f"{group}: {', '.join(composer.options(group))}" for group in groups)
    return "\n".join(fill(line, 100, subsequent_indent="  ") for line in lines)


def answer(args: Namespace) -> None:
    """Let Hydra print its help, the config or its completion script."""
    composer = Composer(args.config_dir)
    if not args.shell_completion:
        parsed = parse_overrides(args.overrides, OverridesParser.create())
        args.overrides = [override.input_line for override in parsed]
    args.multirun = False
    if "experiment" in map(key_of, args.overrides) and not args.shell_completion:
        args.overrides = list(composer.first_job(args.overrides).overrides)
    elif args.cfg:
        args.overrides = list(composer.jobs(args.overrides)[0].overrides)
    if args.help:
        args.overrides.append(f"hydra.help.header={quoted(_choices(composer))}")
    _run_hydra(args, get_args_parser(), answer, str(CONF_DIR), CONFIG_NAME)
