"""The schedule, the time zones and the webhooks are valid."""

from collections.abc import Iterator

from tidegate.document.diagnostic import Diagnostic, Mistake
from tidegate.document.wording import shown, suggestion
from tidegate.plan.header import check_header
from tidegate.spec.outline import Spec
from tidegate.spec.settings import VARIABLE_NAME

_EVENTS = ("failure", "recovery", "success")


def header(spec: Spec) -> Iterator[Diagnostic]:
    known = {key: text for key in ("schedule", "timezone") if (text := spec.header.text(key))}
    yield from check_header(known, spec.header.places)
    for item in (*spec.sources, *spec.checks):
        if zone := item.text("timezone"):
            yield from check_header({"timezone": zone}, item.places)
    for webhook in spec.header.records("notify"):
        for event, place in webhook.placed("on"):
            if event.lower() not in _EVENTS:
                hint = suggestion(event, _EVENTS, "events")
                yield place.report(Mistake("bad-value", f"there is no event {shown(event)}", hint))
        if (name := webhook.text("url_secret")) and not VARIABLE_NAME.fullmatch(name):
            hint = "put the URL in a variable such as SLACK_URL, and write that name here"
            found = webhook.report("url_secret", Mistake("bad-value", "this is not a variable's name", hint))
            # It is likely to be the URL itself, which is a secret.
            yield found._replace(source_line="")
