"""`tidegate pipeline templates`"""

import click

from tidegate import api
from tidegate.cli.options import exit_if_invalid, variables_option


@click.group()
def templates() -> None:
    """Start a pipeline from a built-in template."""


@templates.command("list")
def list_templates() -> None:
    """List the templates and their variables. A star marks a required one."""
    for template in api.templates():
        variables = (
            f"{name}*" if value is None else f"{name}={value}".rstrip("=") for name, value in template.variables.items()
        )
        click.echo(f"{template.name}\n  {template.description}\n  {', '.join(variables) or 'no variables'}")


@templates.command()
@click.argument(
    "name",
    shell_complete=lambda context, parameter, start: [t.name for t in api.templates() if t.name.startswith(start)],
)
@variables_option
@click.option("--output", "-o", type=click.Path(readable=False), help="The file, or a project's folder, to write.")
@click.option("--force", is_flag=True, help="Replace the file if it exists.")
def init(name: str, variables: dict[str, str], output: str | None, force: bool) -> None:
    """Write a pipeline from a template.

    Without --output it goes to standard output, or into a folder of its name if it has several files.
    """
    for template in api.templates():
        if output is None and template.name == name and template.companions:
            output = name if template.is_project else f"{name}/pipeline.yml"
    if force and output in (None, "-"):
        raise click.UsageError("--force needs --output")
    with exit_if_invalid():
        text = api.init_template(name, variables, None if output == "-" else output, force)
    if output in (None, "-"):
        click.echo(text.encode(), nl=False)
    else:
        click.echo(f"Wrote {output}. Run it with: tidegate pipeline run {output}", err=True)
