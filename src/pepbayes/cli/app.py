"""The commands, by name."""

from collections.abc import Callable, Sequence
from functools import partial

from cyclopts import App, CycloptsError, Parameter

from pepbayes import __version__
from pepbayes.cli import compare, demo, nested, predict, select
from pepbayes.errors import OptionError

app = App(
    name="pepbayes",
    help="Objective Bayesian variable selection, tests and model averaging with PEP priors.\n\n"
    "Start with `pepbayes demo`. Each command has its own `--help`.",
    version=__version__,
    # A value such as "[a]" is a name, not JSON.
    default_parameter=Parameter(negative=(), json_list=False, json_dict=False),
)
for place, command in enumerate(
    [select.select, nested.test, compare.compare, predict.predict, demo.demo]
):
    app.command(command, sort_key=place)


def parse(argv: Sequence[str]) -> Callable[[], object]:
    """The call that the arguments ask for. A mistake in them is an `OptionError`."""
    try:
        command, given, _ = app.parse_args(argv, print_error=False, exit_on_error=False)
    except CycloptsError as error:
        usage = " ".join(["pepbayes", *app.parse_commands(argv)[0], "--help"])
        raise OptionError(f"{' '.join(str(error).split())} See '{usage}'.") from None
    return partial(command, *given.args, **given.kwargs)
