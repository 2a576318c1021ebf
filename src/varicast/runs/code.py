"""A checksum of the code that computes a run, so that a stale score is never reused."""

import ast
import hashlib
import re
import sys
import uuid
from collections.abc import Iterator
from functools import cache
from importlib.metadata import version as _version
from importlib.util import resolve_name
from pathlib import Path
from typing import Any

version = cache(_version)
_SHOWS_ONLY = ("varicast.reporting", "varicast.errors")
_LIBRARIES = ("torch", "pytorch_lightning", "torchmetrics", "numpy", "pandas")


def code_checksum(parts: tuple[Any, ...]) -> str:
    """Hash the modules of these classes or functions, and all that they import from their project.

    Comments, docstrings, layout, messages and plots are left out, and so is any model that the run
    does not use.
    The main libraries count by their versions.
    """
    if all(getattr(sys.modules[part.__module__], "__file__", None) for part in parts):
        versions = [version(library).partition("+")[0] for library in _LIBRARIES]
        return hashlib.sha256(repr((source_checksum(parts), versions)).encode()).hexdigest()
    return uuid.uuid4().hex  # typed into a notebook: there is no telling whether it has changed


def part_checksums(parts: tuple[Any, ...]) -> dict[str, str]:
    """A checksum for each part, by name. The first part is the training path.

    Unlike `code_checksum`, these compare between runs that use different losses or callbacks.
    """
    names = ["training", *(f"{part.__module__}.{part.__qualname__}" for part in parts[1:])]
    return dict(zip(names, map(_part_checksum, parts), strict=True))


@cache  # so that a class in a notebook keeps one checksum until it is defined again
def _part_checksum(part: Any) -> str:
    return code_checksum((part,))[:16]


# Cached, because a process runs the code that it imported, until a reload makes new classes.
@cache
def source_checksum(parts: tuple[Any, ...]) -> str:
    """The same without the libraries' versions, of parts that have a source file."""
    trees: dict[str, str] = {}
    for part in parts:
        path = Path(str(sys.modules[part.__module__].__file__)).absolute()
        module = path.stem if part.__module__ == "__main__" else part.__module__
        root = path.parents[module.count(".") + (path.name == "__init__.py")]
        # Beside an installed package lie all the other libraries.
        package = module.partition(".")[0] if root.name.endswith("-packages") else None
        if package not in _LIBRARIES:
            _collect(module, root, package, trees)
    return hashlib.sha256(repr(sorted(trees.items())).encode()).hexdigest()


def _collect(module: str, root: Path, package: str | None, trees: dict[str, str]) -> None:
    if (
        module in trees
        or module.startswith(_SHOWS_ONLY)
        or (package and module.partition(".")[0] != package)
    ):
        return
    stem = root.joinpath(*module.split("."))
    file = next((f for f in (stem / "__init__.py", Path(f"{stem}.py")) if f.is_file()), None)
    if file is None:
        return
    trees[module], imports = _parse(file, module, file.read_bytes())
    for name in imports:
        _collect(name, root, package, trees)


@cache
def _parse(file: Path, module: str, source: bytes) -> tuple[str, list[str]]:
    tree = ast.parse(source)
    parent = module if file.name == "__init__.py" else module.rpartition(".")[0]
    imports: list[str] = []
    for node in ast.walk(tree):
        imports += _imported(node, parent)
        if isinstance(body := getattr(node, "body", None), list):
            body[:] = [line for line in body if not _is_docstring(line)]
    own = module.partition(".")[0] == "varicast"
    if own and any(name.startswith("matplotlib") for name in imports):
        return "", []
    return ast.unparse(_WithoutMessages(sentences=own).visit(tree)), imports


class _WithoutMessages(ast.NodeTransformer):
    """Drops the text of exceptions, warnings and logs. In our own code, that of all `sentences`."""

    def __init__(self, *, sentences: bool) -> None:
        self._sentences = sentences

    def visit_Raise(self, node: ast.Raise) -> ast.AST:
        return ast.Raise(node.exc.func if isinstance(node.exc, ast.Call) else node.exc)

    def visit_Expr(self, node: ast.Expr) -> ast.AST:
        called = ast.unparse(node.value.func) if isinstance(node.value, ast.Call) else ""
        is_message = re.fullmatch(
            r"print|warnings\.warn|log\w*\.(debug|info|warning|error)", called
        )
        return ast.Pass() if is_message else self.generic_visit(node)

    def visit_Constant(self, node: ast.Constant | ast.JoinedStr) -> ast.AST:
        is_text = isinstance(node, ast.JoinedStr) or isinstance(node.value, str)
        is_sentence = self._sentences and is_text and re.search(r" .*\.['\"]+$", ast.unparse(node))
        return ast.Constant("") if is_sentence else node

    visit_JoinedStr = visit_Constant


def _is_docstring(line: ast.AST) -> bool:
    return isinstance(line, ast.Expr) and isinstance(line.value, ast.Constant)


def _imported(node: ast.AST, parent: str) -> Iterator[str]:
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom) and (parent or not node.level):
        base = resolve_name("." * node.level + (node.module or ""), parent)
        yield base
        yield from (f"{base}.{alias.name}" for alias in node.names)
