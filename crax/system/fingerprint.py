"""Short digests of data, and of Python code as the interpreter sees it."""

import ast
import hashlib
from typing import Any

_IGNORED = {"ctx", "is_lazy", "kind", "type_comment", "type_ignores"}


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def fingerprint(tree: ast.AST) -> str:
    """Blind to comments, docstrings and formatting, and the same under every version of Python."""
    words, waiting = [], list[Any]([tree])
    while waiting:  # not by recursion, as a long sum makes a deep tree
        node = waiting.pop()
        if isinstance(node, ast.Constant):
            words.append(ascii([node.value]))
        elif isinstance(node, ast.AST):
            # Later versions of Python add empty fields, and some pad an f-string with empty text.
            fields = {k: v for k, v in ast.iter_fields(node) if k not in _IGNORED and v not in (None, [])}
            if isinstance(node, ast.JoinedStr):
                fields = {"values": [part for part in node.values if getattr(part, "value", None) != ""]}
            words.append(f"{type(node).__name__}{[*fields]}")
            waiting += fields.values()
        elif isinstance(node, list):
            waiting += (parts := [part for part in node if not _is_docstring(part)])
            words.append(f"{len(parts)} parts")
        else:
            words.append(ascii(node))
    return digest(" ".join(words).encode())


def _is_docstring(node: Any) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
