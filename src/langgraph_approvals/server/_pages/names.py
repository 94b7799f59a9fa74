"""People's names on a page. One from single sign-on may be an id, so it gets a label."""

from collections.abc import Iterable

from jinja2 import pass_context
from jinja2.runtime import Context

from ..._model.request import ApprovalRequest


@pass_context
def who(context: Context, names: str | Iterable[str]) -> str:
    """One name or several. The name always shows, since people may choose their labels."""
    label_of = context.get("label_of") or (lambda name: None)
    listed = [names] if isinstance(names, str) else names
    labelled = ((name, label_of(name)) for name in listed)
    return ", ".join(f"{label} ({name})" if label else name for name, label in labelled)


@pass_context
def assignee(context: Context, request: ApprovalRequest) -> str:
    """Any name can be typed there, so a label would tell who reviews for other tenants."""
    name, sees = request.assignee or "", context.get("sees")
    return who(context, name) if sees and sees(name, request.tenant) else name
