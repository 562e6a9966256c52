"""Saved encoders of version 1, rewritten as version 2 with the same values on any rows.

Version 1 read an expression by respelling it for Python's parser, so that `%%` bound like `*`
and `%in%` like `==`. It also recorded no levels for a comparison.
"""

import ast
import re
from contextlib import suppress
from typing import Any

from pepbayes.errors import FormulaError
from pepbayes.formula.expressions import Expression
from pepbayes.formula.syntax import BACKTICKED, NAME, NUMBER, STRING
from pepbayes.formula.trees import RESERVED, quote, unquote

_TOKEN = re.compile(rf"(?P<name>{NAME}|{BACKTICKED})|{STRING}|{NUMBER}|!=|%%|%in%|[\^&|!#]")
_SPELLINGS = {"^": "**", "%%": "%", "%in%": " in ", "&": " and ", "|": " or ", "!": " not "}
_SPELLINGS["#"] = "?"  # never the start of a comment


def from_version_1(saved: Any) -> Any:
    """A copy with every factor rewritten. What is malformed is left for the reader to refuse."""
    if isinstance(saved, list):
        return list(map(from_version_1, saved))
    if not isinstance(saved, dict):
        return saved
    text, states = saved.get("expression"), saved.get("states", [])
    if not isinstance(text, str) or not isinstance(states, list):
        return {key: from_version_1(value) for key, value in saved.items()}
    expression, states = _as_then(text), list(states)
    for at, node in enumerate(expression.stateful_nodes):
        if isinstance(node, ast.Compare):
            states.insert(at, {"levels": []})
    return {**saved, "expression": expression.text, "states": states}


def _as_then(text: str) -> Expression:
    """The expression as written if it still means the same, or else in Python's spelling."""
    then = Expression.parse(_in_python(text))
    with suppress(FormulaError):
        if (now := Expression.parse(text)) == then:
            return now
    return then


def _in_python(text: str) -> str:
    # Names are masked while Python parses: they may hold dots or spaces, or be its keywords.
    names: dict[str, str] = {}

    def mask(token: re.Match[str]) -> str:
        if not token["name"] or token[0] in RESERVED:
            return _SPELLINGS.get(token[0], token[0])
        names[alias := f"_{len(names)}"] = quote(unquote(token[0]))
        return f" {alias} "

    try:
        tree = ast.parse(f"({_TOKEN.sub(mask, text)})", mode="eval")
        for node in ast.walk(tree):
            if isinstance(node, ast.Name):
                node.id = names.get(node.id, node.id)
            elif isinstance(node, ast.keyword) and node.arg:
                node.arg = names.get(node.arg, node.arg)
        return ast.unparse(tree)
    except (SyntaxError, RecursionError, MemoryError):
        raise FormulaError(f"Cannot understand {text!r}.") from None
