"""Short digests of data, and of Python code as the interpreter sees it."""

import ast
import hashlib
from typing import Any

_IGNORED = {"ctx", "kind", "type_comment", "type_ignores"}


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def fingerprint(tree: ast.AST) -> str:
    """Blind to comments, docstrings and formatting, and the same under every version of Python."""
    return digest(ascii(_plain(tree)).encode())


def _plain(node: Any) -> Any:
    """Leaves out empty fields, as later versions of Python add some."""
    if isinstance(node, ast.Constant):
        return (node.value,)
    if isinstance(node, ast.JoinedStr):  # some versions pad an f-string with empty text
        return [_plain(part) for part in node.values if getattr(part, "value", None) != ""]
    if isinstance(node, ast.AST):
        fields = ((name, _plain(value)) for name, value in ast.iter_fields(node) if name not in _IGNORED)
        return type(node).__name__, [(name, value) for name, value in fields if value not in (None, [])]
    if isinstance(node, list):
        return [_plain(part) for part in node if not _is_docstring(part)]
    return node


def _is_docstring(node: Any) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
