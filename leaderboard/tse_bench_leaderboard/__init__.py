"""The formats and commands that show stored results: tables, comparisons, checks, figures and web pages."""

from tse_bench import RegisterCommand, RegisterFormat, hookimpl


@hookimpl
def register_formats(register: RegisterFormat) -> None:
    register("table", f"{__name__}.formats.terminal:render_table", summary="For the terminal, with the main metrics")
    register("wide", f"{__name__}.formats.terminal:render_wide", summary="For the terminal, with every column")
    register("json", f"{__name__}.formats.text:render_json", summary="For programs")
    register("csv", f"{__name__}.formats.text:render_csv", summary="For spreadsheets")
    register("markdown", f"{__name__}.formats.text:render_markdown", summary="For READMEs and pull requests")
    register("latex", f"{__name__}.formats.latex:render_latex", summary="For papers; needs booktabs")


@hookimpl
def register_commands(register: RegisterCommand) -> None:
    register("leaderboard", f"{__name__}.cli.leaderboard:leaderboard")
    register("compare", f"{__name__}.cli.compare:compare")
    register("table", f"{__name__}.cli.table:table")
    register("plot", f"{__name__}.cli.plot:plot")
    register("trials", f"{__name__}.cli.trials:trials")
    register("listen", f"{__name__}.cli.trials:listen")
    register("paper", f"{__name__}.cli.paper:paper")
    register("claims", f"{__name__}.cli.paper:claims")
    register("freeze", f"{__name__}.cli.regression:freeze")
    register("check", f"{__name__}.cli.regression:check")
    register("profile", f"{__name__}.cli.profile:profile")
    register("diagnose", f"{__name__}.cli.diagnose:diagnose")
