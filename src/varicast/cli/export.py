"""`varicast export`."""

import argparse
from importlib.util import find_spec
from pathlib import Path

from varicast.cli.forecast import load_run, print_notes, warnings_as_notes
from varicast.errors import UserError
from varicast.files import atomic_write

_LEVELS = (80.0, 95.0)


def add_parser(commands: "argparse._SubParsersAction[argparse.ArgumentParser]") -> None:
    parser = commands.add_parser("export", help="write a finished run as an ONNX file")
    parser.add_argument("run", type=Path, metavar="RUN", help="as for forecast")
    parser.add_argument("--out", type=Path, required=True, metavar="FILE", help="a .onnx file")
    parser.add_argument(
        "--level",
        type=float,
        action="append",
        help="the percentage that an interval holds; repeatable; default: 80 and 95",
    )
    parser.add_argument(
        "--force", action="store_true", help="let --out replace a file that is no export"
    )
    parser.set_defaults(command=_export, data=None)


def _export(args: argparse.Namespace) -> int:
    if args.out.suffix.lower() != ".onnx":
        raise UserError(f"Cannot write {args.out}: name a .onnx file.")
    if not (find_spec("onnx") and find_spec("onnxruntime")):
        raise UserError('varicast export needs an extra: pip install "varicast[onnx]"')
    from varicast.inference.export.convert import is_export, to_onnx
    from varicast.inference.export.interface import series_table
    from varicast.io.outputs import table_writer, writing

    with warnings_as_notes():
        stored = load_run(args)
        if args.out.is_file() and not (args.force or is_export(args.out)):
            raise UserError(
                f"{args.out} exists, and is not an earlier export. Name another file, or add "
                "--force to replace it."
            )
        export = to_onnx(stored, args.level or _LEVELS)
    notes = [f"Checked against the model: it differs by {export.error:.0e} of the data's scale."]
    if not export.batched:
        notes.append(
            "It forecasts one window after another, since the model's code fixes the batch size. "
            "For fast batches, write x.shape[0] in place of len(x)."
        )
    with writing(args.out), atomic_write(args.out) as file:
        file.write(export.contents)
        if ids := len(stored.tail.series.ids.columns):
            table = args.out.with_name(f"{args.out.name}.series.csv")
            with table_writer(table, force=args.force, horizon=1, ids=ids) as write:
                write(series_table(stored))
            notes.append(f"The model holds no ids. {table} has the number of each series.")
    print_notes(notes)
    print(f"{args.out}: {len(export.contents) / 1e6:.2f} MB, takes {', '.join(export.inputs)}")
    return 0
