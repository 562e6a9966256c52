"""The commands, by name."""

from collections.abc import Callable, Sequence
from functools import partial

from cyclopts import App, CycloptsError, Parameter
from cyclopts.exceptions import UnusedCliTokensError

from pepbayes import __version__
from pepbayes.cli import compare, demo, nested, plan, predict, select
from pepbayes.errors import OptionError, listing

COMMANDS: dict[str, Callable[..., None]] = {
    "select": select.select,
    "test": nested.nested_test,
    "compare": compare.compare,
    "predict": predict.predict,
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
