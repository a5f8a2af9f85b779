from typing import Annotated, Literal

from tidegate.commands.declaration import OneTable, command
from tidegate.commands.profiling.doc import written_as
from tidegate.commands.profiling.summary import summarize
from tidegate.commands.reporting import JsonFlag, chosen_format, format_argument
from tidegate.commands.scope import Report, Scope


@command("stats", example="orders.csv")
def stats(
    scope: Scope,
    data: OneTable,
    wants_json: JsonFlag = False,
    format_name: Annotated[Literal["text", "json", "markdown", "html"] | None, format_argument("text")] = None,
) -> Report:
    """Profile each column: type, nulls, distinct values, range and top values.

    Counts are exact, and go by value: 1.5 and 1.50 are one. Fields of objects are listed as a.b. Text that looks
    like numbers or dates gets the cause in place of a range. JSON adds the sum and mean of numbers.
    """
    if not scope.is_running:
        return Report("")
    chosen = "json" if wants_json else chosen_format(scope, format_name, "text", ["json", "markdown", "html"])
    return written_as(chosen, summarize(scope, data, with_histograms=chosen == "html"))
