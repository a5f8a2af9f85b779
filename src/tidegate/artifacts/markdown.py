"""A pipeline's page: a Mermaid diagram and a table for each step."""

import re

from tidegate.artifacts.flow import FlowNode, flow_of
from tidegate.artifacts.resolved import description_of, items_of
from tidegate.document.markup import markdown_text
from tidegate.plan.graph import Plan


def as_markdown(plan: Plan) -> str:
    flow = flow_of(plan)
    lines = [f"# {markdown_text(plan.name)}", ""]
    if description := description_of(plan):
        lines += [markdown_text(description), ""]
    lines += ["```mermaid", "flowchart LR", *map(_node, flow.nodes)]
    lines += [f"    {source} --> {target}" for source, target in flow.edges]
    lines += ["```"]
    for number, item in enumerate(items_of(plan), 1):
        kind = f"Command: `{item.kind}`" if plan.steps else item.kind.capitalize()
        lines += ["", f"## {number}. {markdown_text(item.name)}", ""]
        if item.description:
            lines += [markdown_text(item.description), ""]
        lines += [kind, ""]
        lines += ["| Argument | Value |", "|---|---|"]
        lines += [f"| `{name}` | {markdown_text(value)} |" for name, value in item.arguments.items()]
        if item.columns:
            lines += ["", "| Column | Description |", "|---|---|"]
            lines += [f"| {markdown_text(name)} | {markdown_text(text)} |" for name, text in item.columns]
    return "\n".join(lines) + "\n"


def _node(node: FlowNode) -> str:
    label = re.sub(r"[^\w ./,:=+-]", lambda found: f"#{ord(found[0])};", node.label)
    return f'    {node.id}["{label}<br>{node.detail}"]' if node.kind == "step" else f'    {node.id}[("{label}")]'
