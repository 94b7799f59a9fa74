"""People's names on a page. One from single sign-on may be an id, so it gets a label."""

from collections.abc import Callable, Iterable
from typing import TypeAlias

from jinja2 import pass_context
from jinja2.runtime import Context

from ..._model.text import with_label

LabelOf: TypeAlias = Callable[[str], str]


@pass_context
def who(context: Context, names: str | Iterable[str]) -> str:
    """One name or several. The name always shows, since people may choose their labels."""
    return labelled(context.get("label_of"), names)


def labelled(label_of: LabelOf | None, names: str | Iterable[str]) -> str:
    listed = [names] if isinstance(names, str) else names
    return ", ".join(with_label(name, label_of(name) if label_of else "") for name in listed)
