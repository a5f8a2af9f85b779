"""A pipeline's page in HTML: its graph, and each step's resolved arguments."""

from tidegate.artifacts import diagram
from tidegate.artifacts.flow import flow_of
from tidegate.artifacts.resolved import Item, description_of, items_of
from tidegate.document.markup import html_text
from tidegate.document.page import card, page, pairs
from tidegate.plan.graph import Plan

# The steps stand beside a narrow graph, and below a wide one.
_STYLE = """
main { display: flex; flex-wrap: wrap; gap: 0 24px; align-items: flex-start; }
.flow { flex: 1 1 auto; min-width: 0; }
.steps { flex: 3 1 380px; min-width: 0; }
.steps .card { margin-bottom: 12px; }
.steps dd { font-family: var(--mono); font-size: 12.5px; white-space: pre-wrap; }
"""


def as_html(plan: Plan) -> str:
    hide = plan.secrets.hide
    flow = flow_of(plan)
    cards = [_card(number, item) for number, item in enumerate(items_of(plan), 1)]
    files = {node.id for node in flow.nodes if node.kind == "file"}
    written = files & {target for _, target in flow.edges}
    counts = {"Steps": len(cards), "Inputs": len(files - written), "Outputs": len(written)}
    body = (
        f'<div class="flow"><h2>Flow</h2><div class="card scroll">{diagram.diagram(flow)}</div></div>\n'
        f'<div class="steps"><h2>Steps</h2>{"".join(cards)}</div>'
    )
    figures = [(name, f"{count:,}") for name, count in counts.items()]
    return page("Pipeline", hide(plan.name), description_of(plan), figures, body, diagram.STYLE + _STYLE)


def _card(number: int, item: Item) -> str:
    content = pairs(item.arguments.items())
    if item.description:
        content = f"<p>{html_text(item.description)}</p>{content}"
    if item.columns:
        content += f"<p><b>Columns</b></p>{pairs(item.columns)}"
    return card(f"step-{number}", f"{number}. {item.name}", item.kind, content)
