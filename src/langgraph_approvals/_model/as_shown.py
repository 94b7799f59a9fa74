"""An edit as its reviewer saw it, and the mark that lets it run in that form only."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import cast

from .decisions import SHOWN_KEY
from .json_types import Json, JsonObject
from .preview import Preview, stored_preview
from .request import ApprovalRequest
from .values import digest, normalised, same

_DIFFERS = {
    "values": "the tool reads its values differently",
    "details": "its details are different",
    "preview": "its preview is different",
}


@dataclass(frozen=True)
class EditPreview:
    """All that a reviewer is shown of an edit before they send it.

    Attributes:
        values: What the effect is to get.
        is_tried: Whether the tool has seen the edit. If not, `details` and `preview` are still
            those of the request, and there is no `description`.
        needs_others: Whether the edited call will be put to the reviewers again, by its policy.
    """

    values: JsonObject
    details: JsonObject
    preview: Preview | None
    description: str | None = None
    is_tried: bool = False
    needs_others: bool = False

    @classmethod
    def untried(cls, request: ApprovalRequest, args: JsonObject) -> "EditPreview":
        """What can be expected of an edit's arguments, where the tool cannot be asked."""
        read = request.args if request.parsed_args is None else request.parsed_args
        values = cast(JsonObject, _expected(request.args, read, args))
        needs_others = bool(request.policy and request.policy.quorum > 1)
        return cls(values, request.details, request.preview, needs_others=needs_others)

    @property
    def mark(self) -> str:
        """A hash of each part. They are of what was shown, and so of no redacted value."""
        preview = stored_preview(self.preview) if self.preview else None
        parts = (self.values, self.details, cast(Json, preview))
        return "-".join(digest(normalised(part)) for part in parts)

    def differs_from(self, mark: str) -> str | None:
        """In words, how this is not what the mark stands for."""
        pairs = zip(_DIFFERS.values(), self.mark.split("-"), mark.split("-"), strict=True)
        return ", and ".join(words for words, now, shown in pairs if now != shown) or None


def marked(edit: Mapping[str, object], mark: str) -> dict[str, object]:
    """The edit, for `decide` or a resume, such that it runs only as the mark's preview was."""
    return {**edit, SHOWN_KEY: mark}


def _expected(old: Json, read: Json, new: Json) -> Json:
    """The new value, in which whatever is untouched is as the tool read it before."""
    if same(old, new):
        return read
    if isinstance(old, dict) and isinstance(read, dict) and isinstance(new, dict):
        dropped = {key for key in old.keys() - read.keys() if same(old[key], new.get(key))}
        return {
            key: _expected(old[key], read[key], item) if key in old and key in read else item
            for key, item in new.items()
            if key not in dropped
        }
    if isinstance(old, list) and isinstance(read, list) and isinstance(new, list):
        both = [*map(_expected, old, read, new)] if len(old) == len(read) else []
        return [*both, *new[len(both) :]]
    return new
