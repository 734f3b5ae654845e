"""Finds the command asked for, runs it, and prints its report or its error."""

import os
import sys
from collections.abc import Callable, Mapping, Sequence

import cyclopts

from nearkin import __version__, registry
from nearkin.cli import flags, printing
from nearkin.errors import Error
from nearkin.method import Command, resolve

_OWN = (
    Command("run", "nearkin.cli.run:run", summary="Run a TOML pipeline."),
    Command("plugins", "nearkin.cli.plugins:plugins", summary="List what is installed."),
    Command("check", "nearkin.cli.check:check", summary="Run the conformance kit on a method."),
    Command("new-plugin", "nearkin.cli.new_plugin:new_plugin", summary="Start a plugin package."),
)


def _placeholder(command: Command) -> Callable[[], None]:
    def listed() -> None:
        pass

    listed.__doc__ = command.summary
    return listed


def _application(commands: Mapping[str, Command], tokens: Sequence[str]) -> cyclopts.App:
    """Return the application, having imported only the command that the tokens name."""
    root = cyclopts.App(
        "nearkin",
        help="Find correspondences between vectors, photos, patches, graphs and labels.",
        version=__version__,
        result_action="return_value",
        default_parameter=cyclopts.Parameter(negative_iterable=(), negative_none=()),
    )
    named = [c for c in commands.values() if c.name.split() == tokens[: len(c.name.split())]]
    for command in named or commands.values():
        *groups, last = command.name.split()
        parent = root
        for depth, word in enumerate(groups, 1):
            if word not in parent:
                words = [name.split() for name in commands]
                inner = (w[depth] for w in words if w[:depth] == groups[:depth] and w[depth:])
                parent.command(cyclopts.App(word, help=f"Commands: {', '.join(inner)}."))
            parent = parent[word]
        function = flags.adapt(resolve(command.run), tokens) if named else _placeholder(command)
        parent.command(function, name=last)
    return root


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command, and return the exit status: 0, 1 for an error, or 2 for bad usage."""
    tokens = list(sys.argv[1:] if arguments is None else arguments)
    try:
        commands = {**registry.current().entries("commands"), **{c.name: c for c in _OWN}}
        status = _application(commands, tokens)(tokens, exit_on_error=False)
        sys.stdout.flush()
    except cyclopts.CycloptsError as error:
        if isinstance(error, cyclopts.UnknownCommandError):
            for failure in registry.current().failures:
                printing.message(str(failure))
        return 2
    except BrokenPipeError:
        # The reader has gone, as `head` does; Python would complain again when it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except (Error, OSError) as error:
        printing.message(f"error: {error}")
        return 1
    except KeyboardInterrupt:
        return 130
    return status or 0
