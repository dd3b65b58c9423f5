"""The `tse-bench` command: the harness's own subcommands, and those that plugins register."""

import logging
import sys
from contextlib import nullcontext
from typing import Any

import click

from ..errors import InputError
from ._completion import completion
from ._data import inputs, prepare
from ._list import list_command
from ._process import configure_process
from ._run import extract, rescore, run, score
from ._suite_options import add_suite_options, parse_plugin_files
from ._workspace import clean, delete, export, import_command, runs
from .options import get_current_bench, load_plugins


class _InputException(click.ClickException):
    exit_code = 2


class _WarningHandler(logging.Handler):
    """Looks up `sys.stderr` for each record, since a progress bar replaces it."""

    def emit(self, record: logging.LogRecord) -> None:
        print(f"Warning: {record.getMessage()}", file=sys.stderr, flush=True)


class _MainGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [*self.commands, *get_current_bench(ctx).registry.get_registrations("command")]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name in self.commands:
            return self.commands[cmd_name]
        registration = get_current_bench(ctx).registry.get_registrations("command").get(cmd_name)
        return registration.resolve_factory() if registration else None

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if not (ctx.resilient_parsing or args[0].startswith("-") or self.get_command(ctx, args[0])):
            # click itself would suggest only built-in commands.
            raise click.exceptions.NoSuchCommand(args[0], possibilities=self.list_commands(ctx), ctx=ctx)
        name, command, remaining_args = super().resolve_command(ctx, args)
        if command:
            if not ctx.resilient_parsing:  # completing a word must not run a user's file
                load_plugins(ctx, parse_plugin_files(remaining_args))
            command = add_suite_options(command, get_current_bench(ctx).registry)
        return name, command, remaining_args

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """List the commands with their whole first sentence, which click would cut off at the end of the line."""
        commands = {name: self.get_command(ctx, name) for name in self.list_commands(ctx)}
        rows = [
            (name, command.get_short_help_str(200))
            for name, command in commands.items()
            if command and not command.hidden
        ]
        with formatter.section("Commands"):
            formatter.write_dl(rows, col_max=12)

    def main(self, *args: Any, **kwargs: Any) -> Any:
        log, handler = logging.getLogger("tse_bench"), _WarningHandler()
        log.addHandler(handler)
        is_program = sys.stdout is sys.__stdout__ and kwargs.get("standalone_mode", True)
        try:
            with configure_process() if is_program else nullcontext():
                return super().main(*args, **kwargs)
        finally:
            log.removeHandler(handler)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise
        except (InputError, OSError) as error:
            raise _InputException(str(error)) from error


_SUITE_COMMANDS = [run, score, rescore, extract, inputs, prepare]
_WORKSPACE_COMMANDS = [runs, delete, clean, export, import_command]


@click.group(
    cls=_MainGroup,
    commands=[*_SUITE_COMMANDS, list_command, *_WORKSPACE_COMMANDS, completion],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(package_name="tse-bench")
def main() -> None:
    """Benchmark target speech extraction: did a system follow the right speaker, say the right words, and sound good?

    To begin, `tse-bench list` shows the systems, and `tse-bench run --system NAME` scores one on a few trials.

    The exit status is 0 when all went well, 1 for failed trials or a failed check, and 2 for a wrong call or
    unusable input.
    """
