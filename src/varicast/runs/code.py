"""A checksum of the code that computes a run, so that a stale score is never reused."""

import ast
import hashlib
import sys
from collections.abc import Iterator
from functools import cache
from importlib.metadata import version
from importlib.util import resolve_name
from pathlib import Path

_LIBRARIES = ("torch", "pytorch-lightning", "torchmetrics", "numpy", "pandas")


@cache
def code_checksum(modules: tuple[str, ...]) -> str:
    """Hash the loaded `modules`, all that they import from their project, and library versions.

    Comments, docstrings and layout are left out, and so is any model that the run does not use.
    Cached, because a process goes on running the code that it first imported.
    """
    trees: dict[str, str] = {}
    for module in modules:
        if file := getattr(sys.modules[module], "__file__", None):
            path = Path(file)
            root = path.parents[module.count(".") + (path.name == "__init__.py")]
            # Beside an installed package lie all the other libraries.
            package = module.partition(".")[0] if root.name.endswith("-packages") else None
            _collect(module, root, package, trees)
    versions = [version(library).partition("+")[0] for library in _LIBRARIES]
    return hashlib.sha256(repr((sorted(trees.items()), versions)).encode()).hexdigest()


def _collect(module: str, root: Path, package: str | None, trees: dict[str, str]) -> None:
    if module in trees or (package and module.partition(".")[0] != package):
        return
    stem = root.joinpath(*module.split("."))
    file = next((f for f in (stem / "__init__.py", Path(f"{stem}.py")) if f.is_file()), None)
    if file is None:
        return
    trees[module], imports = _parse(file, module)
    for name in imports:
        _collect(name, root, package, trees)


@cache
def _parse(file: Path, module: str) -> tuple[str, list[str]]:
    tree = ast.parse(file.read_bytes())
    parent = module if file.name == "__init__.py" else module.rpartition(".")[0]
    imports: list[str] = []
    for node in ast.walk(tree):
        imports += _imported(node, parent)
        if isinstance(body := getattr(node, "body", None), list):
            body[:] = [line for line in body if not _is_docstring(line)]
    return ast.unparse(tree), imports


def _is_docstring(line: ast.AST) -> bool:
    return isinstance(line, ast.Expr) and isinstance(line.value, ast.Constant)


def _imported(node: ast.AST, parent: str) -> Iterator[str]:
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom) and (parent or not node.level):
        base = resolve_name("." * node.level + (node.module or ""), parent)
        yield base
        yield from (f"{base}.{alias.name}" for alias in node.names)
