"""The term (1 | unit)."""

from pepbayes.errors import FormulaError
from pepbayes.formula import syntax
from pepbayes.formula.expressions import Expression

ONLY_INTERCEPTS = (
    "'|' is supported only in a random intercept for one column, added as in 'y ~ x + (1 | unit)'. "
    "Random slopes, nested or crossed random effects, and formulas in parts are not supported."
)


def split_random_intercept(text: str) -> tuple[str, str | None]:
    """The formula with each '| unit' blanked out, which leaves '(1)'; and the unit's name."""
    tokens, fixed, groups, depth = syntax.tokenize(text), text, [], 0
    symbols = [*(token.symbol for token in tokens), ""]
    for at, symbol in enumerate(symbols):
        depth += (symbol == "(") - (symbol == ")")
        match symbols[at : at + 7]:
            case ["~" | "+", "(", "1", "|", name, ")", "+" | "-" | ""] if not depth:
                if tokens[at + 4].kind == "name":
                    start, end = tokens[at + 3].start, tokens[at + 4].end
                    fixed = fixed[:start] + " " * (end - start) + fixed[end:]
                    groups.append(Expression.parse(name).variables[0])
    if len(set(groups)) > 1:
        raise FormulaError(
            f"Two random intercepts, here for {groups[0]!r} and {groups[-1]!r}, are not supported. "
            "Make the one with fewer levels a kept factor."
        )
    return fixed, groups[0] if groups else None
