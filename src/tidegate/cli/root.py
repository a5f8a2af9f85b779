"""The `tidegate` command, with every command under it."""

import click

from tidegate.cli.catalog import catalog
from tidegate.cli.data_commands import DataCommands
from tidegate.cli.pipeline import pipeline
from tidegate.cli.register import connection

PIPE_CLOSED = 141

catalog.add_command(connection)


class _RootGroup(DataCommands):
    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise click.exceptions.Exit(PIPE_CLOSED) from None


@click.group(
    cls=_RootGroup,
    commands=[pipeline, catalog],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
@click.version_option(package_name="tidegate", prog_name="tidegate")
def tidegate() -> None:
    """Check and run data pipelines written in YAML or JSON.

    Every data command works alone and as a step. A path of - is standard input or output.
    """


@tidegate.command()
# Some editors add this to the command of every server.
@click.option("--stdio", is_flag=True, hidden=True, expose_value=False)
def lsp() -> None:
    """Serve an editor, as a language server on standard input and output."""
    from tidegate.document.diagnostic import Mistake
    from tidegate.formats.extras import require_extra

    try:
        require_extra("pygls", "lsp", "command")
    except Mistake as mistake:
        raise click.ClickException(f"{mistake.message}; {mistake.hint}") from None
    from tidegate.lsp.server import serve

    serve()


@tidegate.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
def completion(shell: str) -> None:
    """Print a script that completes commands and options.

    Add this to ~/.bashrc or ~/.zshrc: eval "$(tidegate completion bash)"
    """
    from click.shell_completion import get_completion_class

    completer = get_completion_class(shell)
    assert completer
    click.echo(completer(tidegate, {}, "tidegate", "_TIDEGATE_COMPLETE").source())
