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
_MESSAGES = r"warnings\.warn|log\w*\.(debug|info|warning|error)"
_DISPLAY_MODULES = ("varicast.reporting", "varicast.errors")
_LIBRARIES = ("torch", "pytorch_lightning", "torchmetrics", "numpy", "pandas")


def code_checksum(parts: tuple[Any, ...]) -> str:
    """Hash the modules of these classes or functions, and all that they import from their project.

    Comments, docstrings, layout, messages and plots are left out, and so is any model that the run
    does not use. The main libraries count by their versions.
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
        installed = root.name.endswith("-packages") or any(root.glob("*.dist-info"))
        package = module.partition(".")[0] if installed else None
        if package not in _LIBRARIES:
            _collect(module, root, package, trees)
    return hashlib.sha256(
        repr(sorted(item for item in trees.items() if item[1])).encode()
    ).hexdigest()


def is_edited(part: Any) -> bool:
    """Whether a user's module has changed on disk since this process first hashed `part`."""
    module = sys.modules[part.__module__]
    if module.__name__.partition(".")[0] in ("varicast", "__main__"):
        return False
    has_file = bool(getattr(module, "__file__", None))
    return has_file and source_checksum((part,)) != source_checksum.__wrapped__((part,))


def _collect(module: str, root: Path, package: str | None, trees: dict[str, str]) -> None:
    if module in trees or module.startswith(_DISPLAY_MODULES):
        return
    if package and module.partition(".")[0] != package:
        return
    stem = root.joinpath(*module.split("."))
    file = next((f for f in (stem / "__init__.py", Path(f"{stem}.py")) if f.is_file()), None)
    trees[module] = ""
    if file is not None:
        trees[module], imports = _parse(file, module, file.read_bytes())
        for name in imports:
            _collect(name, root, package, trees)


@cache
def _parse(file: Path, module: str, source: bytes) -> tuple[str, list[str]]:
    """A module's syntax tree as text, without what cannot change a result, and its imports."""
    parent = module if file.name == "__init__.py" else module.rpartition(".")[0]
    own = module.partition(".")[0] == "varicast"
    imports: list[str] = []

    def normalised(node: Any) -> Any:
        if isinstance(node, list):
            return [kept for kept in map(normalised, node) if kept is not None]
        if not isinstance(node, ast.AST):
            return node
        if isinstance(node, ast.Import | ast.ImportFrom):
            imports.extend(_imported(node, parent))
        elif isinstance(node, ast.Expr) and _is_docstring_or_message(node.value):
            return None
        elif isinstance(node, ast.Raise) and isinstance(node.exc, ast.Call):
            return "raise", normalised(node.exc.func)
        elif isinstance(node, ast.Constant | ast.JoinedStr) and own and _is_sentence(node):
            return "sentence"
        # Without empty fields, which differ between versions of Python.
        fields = [(name, normalised(x)) for name, x in ast.iter_fields(node)]
        return type(node).__name__, [(name, x) for name, x in fields if x is not None and x != []]

    text = repr(normalised(ast.parse(source)))
    is_plot = own and any(name.startswith("matplotlib") for name in imports)
    return ("", []) if is_plot else (text, imports)


def _is_docstring_or_message(node: ast.expr) -> bool:
    if not isinstance(node, ast.Call):
        return isinstance(node, ast.Constant)
    called = node.func
    if isinstance(called, ast.Attribute) and isinstance(called.value, ast.Name):
        return bool(re.fullmatch(_MESSAGES, f"{called.value.id}.{called.attr}"))
    return isinstance(called, ast.Name) and called.id == "print"


def _is_sentence(node: ast.Constant | ast.JoinedStr) -> bool:
    parts = node.values if isinstance(node, ast.JoinedStr) else [node]
    text = "".join(str(part.value) if isinstance(part, ast.Constant) else "_" for part in parts)
    return " " in text and text.endswith(".")


def _imported(node: ast.Import | ast.ImportFrom, parent: str) -> Iterator[str]:
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif parent or not node.level:
        base = resolve_name("." * node.level + (node.module or ""), parent)
        yield base
        yield from (f"{base}.{alias.name}" for alias in node.names)
