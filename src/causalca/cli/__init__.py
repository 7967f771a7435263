"""The command line. Its modules import nothing heavy at the top, so that `--help` is quick."""

import os
import sys
import warnings
from collections.abc import Callable, Sequence
from contextlib import redirect_stderr, redirect_stdout

from cyclopts import App, CycloptsError, Parameter, UnusedCliTokensError

import causalca as lca
from causalca.cli.demo import demo
from causalca.cli.lgs import lgs
from causalca.cli.score import score
from causalca.cli.streams import GuardedStream
from causalca.cli.study import power, study
from causalca.cli.verbs import compare, effect, fit, mediate
from causalca.errors import listing
lazy from causalca.report.text import label

COMMANDS: tuple[Callable[..., None], ...] = (
    *(demo, compare, fit, effect, mediate),
    *(score, study, power, lgs),
)

app = App(
    name="causalca",
    help="Causal inference with latent classes. Start with: causalca demo",
    version=lambda: lca.__version__,
    help_format="plaintext",
    default_parameter=Parameter(negative=(), show_default=False, json_list=False),
    print_error=False,
    exit_on_error=False,
    result_action="return_value",
    suppress_keyboard_interrupt=False,
)
for _place, _command in enumerate(COMMANDS):
    app.command(_command, sort_key=_place, help_format="markdown")  # which refills lines


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit status."""
    # Plots go to files. A notebook passes on a backend that this environment may not have.
    os.environ.pop("MPLBACKEND", None)
    output, messages = GuardedStream(sys.stdout), GuardedStream(sys.stderr)
    with redirect_stdout(output), redirect_stderr(messages):
        status = _run(sys.argv[1:] if arguments is None else arguments)
        output.flush()
        if status != 0 or output.failure is None:
            return status
        if isinstance(output.failure, BrokenPipeError):
            return 141
        cause = output.failure.strerror
        _tell("Error", f"Cannot write to standard output: {cause}. Send it somewhere else.")
        return 2


def _run(arguments: Sequence[str]) -> int:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("default", lca.FitWarning)
            warnings.showwarning = lambda message, *_: _tell("Warning", message)
            app(arguments)
    except UnusedCliTokensError as error:
        stray = listing(error.unused_tokens or ())
        _tell("Error", f"Unexpected {stray}. Write lists as a,b,c, and quote values with spaces.")
        return 2
    except (lca.Error, CycloptsError, OSError) as error:
        _tell("Error", error)
        return 2
    except KeyboardInterrupt:
        return 130
    return 0


def _tell(kind: str, message: object) -> None:
    print(f"{kind}:", "\n".join(map(label, str(message).split("\n"))), file=sys.stderr)
