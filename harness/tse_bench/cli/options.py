"""Options that several commands take. A plugin's commands may use them too.

Each is a decorator for a click command:

- `with_bench` and `reporting` pass the command a `Bench`. One of them must be its innermost decorator.
- `suite`, `channel`, `models`, `judges`, `scoring`, `device` and `compute` are for commands that run or score.
- `stored`, `systems` and `where` choose among stored results.
"""

import contextlib
import dataclasses
import functools
import shlex
import sys
import tempfile
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, Literal

import click
from click.shell_completion import CompletionItem

from .._api.bench import Bench
from .._config.overrides import parse_assignments
from ..contracts.tables import Report
from ..errors import InputError, ResultNotFoundError
from ..results.queries import Results, find_workspace

Command = Callable[..., Any]
Decorator = Callable[[Command], Command]
Completer = Callable[[click.Context, click.Parameter, str], list[CompletionItem]]

_TABLE_BY_KIND = {"system": "runs", "metric": "metrics"}


def combine_decorators(*decorators: Decorator) -> Decorator:
    """Return one decorator that applies all of `decorators`, so that `--help` lists their options in that order."""
    return lambda command: functools.reduce(lambda result, decorate: decorate(result), reversed(decorators), command)


def get_current_bench(context: click.Context) -> Bench:
    """Return the `Bench` of the command that `context` belongs to. There is only one, so plugins load once."""
    if "tse_bench" not in context.meta:
        with contextlib.redirect_stdout(sys.stderr):
            context.meta["tse_bench"] = Bench()
    return context.meta["tse_bench"]


def load_plugins(context: click.Context, files: Iterable[str]) -> None:
    """Add plugin `files` to the `Bench` of the command that `context` belongs to."""
    with contextlib.redirect_stdout(sys.stderr):
        get_current_bench(context).registry.add_plugins(files)


def create_registry_completer(kind: str, *, files: bool = False) -> Completer:
    """Return a `shell_complete` that offers the registered names of a `kind`. With `files`, it falls back on files."""

    def complete(context: click.Context, _parameter: click.Parameter, prefix: str) -> list[CompletionItem]:
        items = get_current_bench(context).available(kind)
        matches = [CompletionItem(item.name, help=item.summary) for item in items if item.name.startswith(prefix)]
        return [CompletionItem(prefix, type="file")] if files and not matches else matches

    return complete


def create_name_completer(kind: Literal["system", "metric"]) -> Completer:
    """Return a `shell_complete` that offers the names of one `kind` in the workspace, or else the registered ones."""

    def complete(context: click.Context, parameter: click.Parameter, prefix: str) -> list[CompletionItem]:
        results, names = Results(context.params.get("workspace")), []
        if results.has_database() and not context.params.get("exports"):
            with contextlib.suppress(InputError, OSError):
                query = f"SELECT DISTINCT {kind} FROM {_TABLE_BY_KIND[kind]} ORDER BY 1"
                names = [row[kind] for row in results.query(query)]
        matches = [CompletionItem(name) for name in names if name.startswith(prefix)]
        return matches or create_registry_completer(kind)(context, parameter, prefix)

    return complete


class _RegisteredNameOption(click.Option):
    """An option whose value is a registered name of one `kind`, or a file. The registry supplies its default."""

    def __init__(self, names: Sequence[str], kind: str, **attributes: Any) -> None:
        complete = create_registry_completer(kind, files=True)
        super().__init__(names, metavar="NAME|FILE", show_default=True, shell_complete=complete, **attributes)
        self._kind = kind

    def get_default(self, ctx: click.Context, call: bool = True) -> Any:
        return get_current_bench(ctx).registry.get_default_name(self._kind)


class SuiteOptionsAnchor(click.Option):
    """An option after which the options of every registered suite are inserted."""


def with_bench(command: Command) -> Command:
    """Add `--workspace` and `--plugin` to `command`, and pass it the `Bench` as its first argument."""

    @click.option(
        "--workspace",
        type=click.Path(file_okay=False, path_type=Path),
        metavar="DIR",
        help="Holds results.duckdb, audio and caches.  [default: $TSE_BENCH_WORKSPACE or ./tse-results]",
    )
    @click.option(
        "--plugin", "plugins", multiple=True, metavar="FILE", help="Load a Python file as a plugin. Repeatable."
    )
    @functools.wraps(command)
    def wrapper(workspace: Path | None, plugins: tuple[str, ...], **arguments: Any) -> Any:
        context = click.get_current_context()
        load_plugins(context, plugins)
        bench = get_current_bench(context)
        bench.workspace = find_workspace(workspace)
        if not (exports := arguments.pop("exports", ())):
            return command(bench, **arguments)
        hint = f"To see exports beside your own runs, run `{shlex.join(['tse-bench', 'import', *exports])}` once."
        if workspace:
            raise click.UsageError(f"Give --from or --workspace. {hint}")
        has_workspace_runs = bench.results.has_database()
        bench.workspace = Path(context.with_resource(tempfile.TemporaryDirectory()))
        bench.import_runs(*exports)
        try:
            return command(bench, **arguments)
        except ResultNotFoundError as error:
            if has_workspace_runs:
                raise ResultNotFoundError(
                    f"{error}\n--from reads only the exports. {hint} Then leave out --from."
                ) from error
            raise

    return wrapper


def reporting(command: Command) -> Command:
    """Like `with_bench`, for a command that returns a `Report`: add `--format`, print it and set the exit status.

    Whatever else the command or a plugin prints goes to standard error.
    """

    @with_bench
    @click.option(
        "--format",
        "format_name",
        default="table",
        metavar="NAME",
        shell_complete=create_registry_completer("format"),
        help="table (default), wide (every column), json, csv, markdown or latex.",
    )
    @functools.wraps(command)
    def wrapper(bench: Bench, format_name: str, **arguments: Any) -> None:
        render = bench.registry.get_registration("format", format_name).resolve_factory()
        with contextlib.redirect_stdout(sys.stderr):
            report: Report | None = command(bench, **arguments)
        if report:
            click.echo(render(report).rstrip("\n"))
            click.get_current_context().exit(0 if report.ok else 1)

    return wrapper


models = click.option(
    "--models", cls=_RegisteredNameOption, kind="model", help="The model set, which gives systems their weights."
)


overrides = click.option(
    "--set",
    "overrides",
    multiple=True,
    callback=lambda _context, _parameter, assignments: parse_assignments(assignments),
    metavar="KEY=VALUE[,...]",
    help="Change a key of every recipe: grounding.strength=0.5. Several values give a system for each. "
    "Repeatable, which gives the product.",
)


def _create_compute_option(name: str, **attributes: Any) -> Decorator:
    """Return an option that is applied to the command's `Bench`, and not passed to the command."""

    def apply_value(context: click.Context, _parameter: click.Parameter, value: Any) -> None:
        if value is not None:
            bench = get_current_bench(context)
            bench.compute = dataclasses.replace(bench.compute, **{name: value})

    return click.option(f"--{name}", callback=apply_value, expose_value=False, **attributes)


device = _create_compute_option(
    "device", metavar="NAME", help="cpu, cuda, cuda:1 and so on.  [default: a GPU if there is one]"
)

compute = combine_decorators(
    device,
    _create_compute_option(
        "workers",
        type=click.IntRange(1),
        metavar="N",
        help="Run models in N local processes, such as one for each GPU.",
    ),
    _create_compute_option("scheduler", metavar="ADDRESS", help="Use the workers of a running Dask scheduler."),
)

channel = click.option(
    "--channel", type=click.IntRange(1), metavar="N", help="Read this channel of files that have several.  [default: 1]"
)

suite = combine_decorators(
    click.option(
        "--suite",
        cls=_RegisteredNameOption,
        kind="suite",
        help="The trials: a suite's name, a manifest, or a directory of Kaldi lists.",
    ),
    click.option(
        "--data",
        type=click.Path(exists=True, file_okay=False, path_type=Path),
        metavar="DIR",
        help="Where the suite's audio is.",
    ),
    click.option(
        "--split",
        cls=SuiteOptionsAnchor,
        type=click.Choice(["dev", "test"], case_sensitive=False),
        help="Which part of the corpus to use.",
    ),
    click.option(
        "--language", metavar="CODE", help="The language of trials that state none, such as de or zh.  [default: en]"
    ),
    click.option("--limit", type=click.IntRange(1), metavar="N", help="Only the first N trials."),
)

judges = click.option(
    "--judges",
    cls=_RegisteredNameOption,
    kind="panel",
    help="The panel of judges: the speech recogniser and the other models that metrics use.",
)

scoring = combine_decorators(
    judges,
    click.option(
        "--metric",
        "metrics",
        multiple=True,
        metavar="NAME",
        shell_complete=create_registry_completer("metric"),
        help="Measure this metric, or 'all', in place of the default ones. Repeatable; the first one ranks.",
    ),
)

stored_suite = click.option(
    "--suite", metavar="NAME", help="Only this suite, by its name or the hash in a table's title."
)
stored_split = click.option(
    "--split", type=click.Choice(["dev", "test"], case_sensitive=False), help="Only this split."
)
stored = combine_decorators(
    click.option(
        "--from",
        "exports",
        multiple=True,
        type=click.Path(exists=True),
        metavar="FILE|DIR",
        help="Read an export, or a directory of them, in place of the workspace. Repeatable.",
    ),
    stored_suite,
    stored_split,
    click.option("--judges", metavar="NAME", help="Only this panel of judges, by its name or hash."),
)

systems = click.option(
    "--system",
    "systems",
    multiple=True,
    metavar="NAME",
    shell_complete=create_name_completer("system"),
    help="Only this system. Repeatable.",
)


def stored_metrics(help_text: str) -> Decorator:
    """Return `--metric` for a command that reads stored results."""
    return click.option(
        "--metric",
        "metrics",
        multiple=True,
        metavar="NAME",
        shell_complete=create_name_completer("metric"),
        help=help_text,
    )


def parse_key_value_pairs(
    _context: click.Context, parameter: click.Parameter, values: tuple[str, ...]
) -> dict[str, str]:
    """A click `callback` that turns the `values` of the option `parameter`, each written as NAME=VALUE, into a dict."""
    if not all("=" in value for value in values):
        raise click.BadParameter(f"expected {parameter.metavar}, got {' '.join(values)}")
    return dict(value.split("=", 1) for value in values)


where = click.option(
    "--where",
    multiple=True,
    callback=parse_key_value_pairs,
    metavar="TAG=VALUE",
    help="Only trials with this tag. Repeatable.",
)
