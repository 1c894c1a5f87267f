"""The commands. They hold no logic of their own, and import the library only when they run."""

import atexit
import gc
import sys

import typer

from phasewatch import __version__
from phasewatch.cli import demo, evaluate, explore, fit, inspect, learn, monitor, serve, simulate
from phasewatch.cli.console import showing_progress
from phasewatch.errors import InputError

app = typer.Typer(
    add_completion=False, no_args_is_help=True, rich_markup_mode=None, pretty_exceptions_enable=False
)
for command in (
    demo.demo,
    simulate.simulate,
    inspect.inspect,
    explore.explore,
    fit.fit,
    monitor.monitor,
    learn.learn,
    evaluate.evaluate,
    serve.serve,
    serve.move_db,
):
    app.command()(command)


@app.callback(invoke_without_command=True)
def _options(version: bool = typer.Option(False, "--version", help="Show the version.")) -> None:
    """Monitor batch processes sample by sample: detect faults, explain them and name them."""
    if version:
        typer.echo(f"phasewatch {__version__}")
        raise typer.Exit


def main() -> None:
    gc.set_threshold(50_000)  # imports make many objects and no garbage, and a full collection scans them all
    atexit.register(gc.freeze)  # collecting numba's objects on the way out takes a third of a second
    try:
        with showing_progress():
            app(prog_name="phasewatch")
    except InputError as error:
        typer.echo(f"phasewatch: {error}", err=True)
        sys.exit(2)
