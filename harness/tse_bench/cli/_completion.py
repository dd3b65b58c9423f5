"""`completion`."""

import click
from click.shell_completion import get_completion_class


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(context: click.Context, shell: str) -> None:
    """Print the script that makes Tab complete commands and names.

    \b
    For bash, add this to ~/.bashrc:
      eval "$(tse-bench completion bash)"
    For zsh, add this to ~/.zshrc, after compinit:
      eval "$(tse-bench completion zsh)"
    For fish:
      tse-bench completion fish > ~/.config/fish/completions/tse-bench.fish
    """
    if completion_class := get_completion_class(shell):
        click.echo(completion_class(context.find_root().command, {}, "tse-bench", "_TSE_BENCH_COMPLETE").source())
