"""The `varicast` command. It imports torch only once work starts."""

import argparse
import errno
import re
import sys
from collections.abc import Callable, Sequence
from io import TextIOWrapper

from varicast.cli import analyze, data, export, forecast, report, train
from varicast.errors import UserError


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        from importlib.metadata import version  # too slow to import for every command

        print(f"varicast {version('varicast')}")
        parser.exit()


def main(argv: Sequence[str] | None = None, app: Callable[[], object] | None = None) -> int:
    """Exit codes: 0 done, 1 a run failed, 2 a mistake in the command, 3 drift, 130 interrupted.

    `app` is a function under `@hydra.main`, for `train`.
    """
    argv = list(sys.argv[1:] if argv is None else argv)
    if isinstance(sys.stdout, TextIOWrapper):  # on Windows, a pipe lacks most letters
        sys.stdout.reconfigure(errors="backslashreplace")
    parser = argparse.ArgumentParser(
        "varicast", description="Multivariate time-series forecasting."
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    commands.add_parser("train", help="train and score one run, or a sweep with -m")
    forecast.add_parser(commands)
    export.add_parser(commands)
    report.add_parser(commands)
    analyze.add_parser(commands)
    data.add_parser(commands)
    try:
        if argv[:1] == ["train"]:  # its flags are Hydra's
            return train.main(argv[1:], app)
        # argparse takes no positional word after a flag.
        options = [word for word in argv if re.match(r"(dataset(\.\w+)?|data_dir)=", word)]
        args = parser.parse_args([word for word in argv if word not in options] or ["--help"])
        if options and "options" not in args:
            parser.error(f"unrecognized arguments: {options[0]}")
        args.options = getattr(args, "options", []) + options
        code = args.command(args)
        sys.stdout.flush()  # so that a full disk shows here
        return code
    except UserError as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    except BrokenPipeError:  # the reader, such as `head`, has had enough
        sys.stdout = None
        return 141
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        print(f"error: {error.strerror}. Make room and give the command again.", file=sys.stderr)
        if sys.stdout is sys.__stdout__:
            sys.stdout = None  # or Python would try to write it again as it exits
        return 2
    except KeyboardInterrupt:
        print("Interrupted. The same command goes on from here.", file=sys.stderr)
        return 130
