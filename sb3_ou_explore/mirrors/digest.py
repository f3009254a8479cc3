"""A digest of what a function does, the same whatever its comments, docstrings, annotations, layout or Python."""

import ast
import hashlib
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from types import CodeType, FunctionType
from typing import Any

_COSMETIC_FIELDS = {"annotation", "returns", "type_comment", "type_params", "kind"}


def unwrapped(value: Any) -> list[Any]:
    """``value`` and each function that it wraps, from the outside in."""
    if isinstance(value, property):
        return unwrapped(value.fget)
    if isinstance(value, staticmethod | classmethod):
        return unwrapped(value.__func__)
    inner = vars(value).get("__wrapped__") if isinstance(value, FunctionType) else None
    return [value] if inner is None else [value, *unwrapped(inner)]


def digest(value: Any) -> str | None:
    """The digest of a function or descriptor, or None if no source file holds the code that runs."""
    *wrappers, core = unwrapped(value)
    if not isinstance(core, FunctionType):  # Written in C, so there is only its name to go by.
        body = f"{type(core).__name__} {getattr(core, '__qualname__', id(core))}"
    elif definition := _definition(core.__code__):
        body = f"{_origin(core)} {_normal_form(definition)}"
    else:
        return None
    # A library may wrap its own functions as it runs, as torch does an optimizer's step. Anyone else's wrapper counts.
    foreign = [_origin(wrapper) for wrapper in wrappers if _package(wrapper) != _package(core)]
    return hashlib.sha256(f"{foreign} {body}".encode()).hexdigest()[:16]


def _package(function: Any) -> str:
    """Where ``function`` was written. ``functools.wraps`` overwrites ``__module__``, but not this."""
    return getattr(function, "__globals__", {}).get("__name__", "").partition(".")[0]


def _origin(function: FunctionType) -> str:
    return f"{_package(function)}:{function.__code__.co_qualname}"


def _definition(code: CodeType) -> ast.AST | None:
    """The statement in the source file that compiles to exactly ``code``."""
    try:
        return _definitions(Path(code.co_filename).read_bytes()).get(code)
    except (OSError, SyntaxError, ValueError):
        return None


@lru_cache(maxsize=16)
def _definitions(source: bytes) -> dict[CodeType, ast.AST | None]:
    nodes = {(node.name, _first_line(node)): node for node in _functions(ast.parse(source))}
    compiled = compile(source, "<mirrored>", "exec", dont_inherit=True)
    return {code: nodes.get((code.co_name, code.co_firstlineno)) for code in _nested(compiled)}


def _first_line(node: ast.FunctionDef) -> int:
    return node.decorator_list[0].lineno if node.decorator_list else node.lineno


def _functions(node: ast.AST) -> Iterator[ast.FunctionDef]:
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.FunctionDef):
            yield child
        if not isinstance(child, ast.expr):
            yield from _functions(child)


def _nested(code: CodeType) -> Iterator[CodeType]:
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from (constant, *_nested(constant))


def _normal_form(node: Any) -> str:
    """Like ``ast.dump``, whose text changes with Python's version. What has no effect comes out empty."""
    match node:
        case ast.Expr(value=ast.Constant()) | ast.Pass() | ast.AnnAssign(value=None) | None:
            return ""
        case ast.AnnAssign(target=target, value=ast.expr() as value):
            return _normal_form(ast.Assign([target], value))
        case ast.JoinedStr(values=parts):  # Some versions pad an f-string with empty constants.
            return "f" + _normal_form([part for part in parts if getattr(part, "value", None) != ""])
        case ast.Constant(value=constant):
            return ascii(constant)
        case ast.AST():
            fields = sorted((name, _normal_form(value)) for name, value in ast.iter_fields(node))
            kept = [f"{name}={text}" for name, text in fields if text and name not in _COSMETIC_FIELDS]
            return f"{type(node).__name__}({', '.join(kept)})"
        case list():  # A None in a list holds a place, as for the key of ** in a dict.
            return ", ".join(filter(None, ("_" if item is None else _normal_form(item) for item in node)))
    return ascii(node)
