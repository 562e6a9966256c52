"""The commands, by name."""

import re
from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise

from cyclopts import App, CycloptsError, Parameter
from cyclopts.exceptions import UnusedCliTokensError

from pepbayes import __version__
from pepbayes.cli import compare, demo, effects, nested, plan, predict, select
from pepbayes.errors import OptionError, listing

COMMANDS: dict[str, Callable[..., None]] = {
    "select": select.select,
    "select-summary": select.select_summary,
    "test": nested.nested_test,
    "compare": compare.compare,
    "predict": predict.predict,
    "effects": effects.effects,
    "means": effects.means,
    "plan": plan.plan,
    "demo": demo.demo,
}

app = App(
    name="pepbayes",
    help="Objective Bayesian variable selection, tests and model averaging with PEP priors.\n\n"
    "Start with `pepbayes demo`. Each command has its own `--help`.",
    version=__version__,
    # A value such as "[a]" is a name, not JSON.
    default_parameter=Parameter(negative=(), json_list=False, json_dict=False),
)
for place, (name, command) in enumerate(COMMANDS.items()):
    app.command(command, name, sort_key=place)


def parse(argv: Sequence[str]) -> Callable[[], object]:
    """The call that the arguments ask for. A mistake in them is an `OptionError`."""
    _check_whole_numbers(argv)
    try:
        command, given, _ = app.parse_args(argv, print_error=False, exit_on_error=False)
    except UnusedCliTokensError as error:
        extra = listing([repr(token) for token in error.unused_tokens or ()])
        raise OptionError(
            f'Too many arguments: {extra}. Put quotes around a formula, as in "y ~ a + b", and '
            "repeat an option for each of its values."
        ) from None
    except CycloptsError as error:
        usage = " ".join(["pepbayes", *app.parse_commands(argv)[0], "--help"])
        raise OptionError(f"{' '.join(str(error).split())} See '{usage}'.") from None
    return partial(command, *given.args, **given.kwargs)


def _check_whole_numbers(argv: Sequence[str]) -> None:
    """Cyclopts would round 2.7, and overflow on 1e999. It has no hook for all options of a type."""
    if not argv or argv[0] not in COMMANDS:
        return
    arguments = app[argv[0]].assemble_argument_collection()
    flags = {name for each in arguments if each.hint in (int, int | None) for name in each.names}
    for token, following in pairwise([*argv, ""]):
        if match := re.fullmatch(r"(--[^=]+|-\w)=?(.*)", token):
            flag, value = match[1].replace("_", "-"), match[2] or following
            if flag in flags and _is_fractional(value):
                raise OptionError(f"{flag} must be a whole number, not {value}.")


def _is_fractional(text: str) -> bool:
    try:
        return not (text.isdigit() or float(text).is_integer())
    except ValueError:  # Cyclopts refuses what is no number at all
        return False
