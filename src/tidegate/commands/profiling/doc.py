from typing import Annotated, Literal

from tidegate.commands.declaration import Arg, OneTable, command
from tidegate.commands.profiling.html import as_html
from tidegate.commands.profiling.summary import Summary, as_document, as_markdown, as_terminal_text, summarize
from tidegate.commands.reporting import chosen_format, format_argument, json_report
from tidegate.commands.scope import Report, Scope


@command("doc", example="orders.csv --output orders.html", report_extension="md")
def doc(
    scope: Scope,
    data: OneTable,
    format_name: Annotated[Literal["markdown", "json", "html"] | None, format_argument("markdown")] = None,
    sample_size: Annotated[int, Arg("How many of the first rows to show.")] = 10,
) -> Report:
    """Write a page about a data set: its columns' statistics and its first rows.

    HTML is one file that needs no network, with histograms and top values. The page holds real values even with
    a sample_size of 0, so mask private columns first.
    """
    if not scope.is_running:
        return Report("")
    chosen = chosen_format(scope, format_name, "markdown", ["json", "html"])
    return written_as(chosen, summarize(scope, data, chosen in ("json", "html"), sample_size))


def written_as(format_name: str, summary: Summary) -> Report:
    if format_name == "json":
        return Report(json_report(as_document(summary)))
    return Report({"text": as_terminal_text, "markdown": as_markdown, "html": as_html}[format_name](summary))
