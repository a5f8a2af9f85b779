from tidegate.commands.declaration import Rows, command
from tidegate.commands.scope import Scope
from tidegate.commands.user_sql.expressions import Add, Where, matching, with_added
from tidegate.plan.relation import Relation


@command("convert", example="orders.csv orders.parquet", positional_output=True)
def convert(scope: Scope, rows: Rows, where: Where = None, add: Add = ()) -> Relation:
    """Write the rows in another format.

    Columns from `add` are computed first, so `where` can use them.
    """
    rows, _ = with_added(scope, rows, add)
    return matching(scope, rows, None, where)
