"""Gathers the commands, and turns errors into one line and an exit status."""

import gc
import sys
from contextlib import redirect_stdout
from importlib import import_module
from importlib.metadata import entry_points, version
from typing import Annotated

import typer

from covey.commands.output import PlainOutput
from covey.errors import CoveyError

OWN_COMMANDS = ("train", "eval", "export", "explain", "dataset", "wrap", "sweep", "report", "site")
EXTRAS = dict.fromkeys(("torch", "onnx", "onnxscript", "safetensors", "tensorboard", "minari"), "train") | {
    "matplotlib": "figures",
    "ray": "cluster",
    "rclpy": "ros",
}


def _show_version(asked: bool) -> None:
    if asked:
        print(version("covey"))
        raise typer.Exit


def _root(
    _: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """Train a drone-swarm policy, export it as one ONNX file, and fly that file."""


def build_app(only: str | None = None) -> typer.Typer:
    """All commands, or just the one that is about to run."""
    app = typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)
    app.callback()(_root)
    loaders = {
        name: lambda name=name: import_module(f"covey.commands.{name}").command for name in OWN_COMMANDS
    }
    if only not in loaders:
        loaders |= {point.name: point.load for point in entry_points(group="covey.commands")}  # type: ignore[misc]
    for name in [only] if only in loaders else loaders:
        app.command(name)(loaders[str(name)]())
    return app


def run(arguments: list[str]) -> int:
    try:
        app = build_app(arguments[0] if arguments else None)
        with redirect_stdout(PlainOutput(sys.stdout)):
            return app(arguments or ["--help"], prog_name="covey", standalone_mode=False) or 0
    except CoveyError as error:
        status, message = error.exit_status, str(error)
    except typer.TyperException as error:
        status, message = 2, error.format_message()
    except ModuleNotFoundError as error:
        if (extra := EXTRAS.get(str(error.name).partition(".")[0])) is None:
            raise
        status, message = 2, f"this needs {error.name}: in Covey's checkout, run pip install '.[{extra}]'"
    except OSError as error:
        status, message = 1, str(error)
    except MemoryError:
        status, message = 1, "out of memory: try fewer environments, vehicles or episodes"
    print("covey: " + " ".join(message.split()), file=PlainOutput(sys.stderr))
    return status


def main() -> None:
    # Rescanning torch's and numba's many objects, on import and at exit, took a third of a short command.
    gc.set_threshold(100_000)
    status = run(sys.argv[1:])
    gc.freeze()
    sys.exit(status)
