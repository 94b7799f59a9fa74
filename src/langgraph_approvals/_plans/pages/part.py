"""What plans add to the review pages."""

from collections.abc import Mapping
from dataclasses import dataclass

from ..._caching import cached_property
from ..._model import plans
from ..._review import plan_words
from ...server._pages.mounting import Card, PagesPart
from ...server._pages.page import Page
from ...server._pages.wording import ShownRequest
from ..outline import Outline
from ..typed_steps import require_possible

_AGREED = "steps-agreed"
"""In place of ticks, once the first approver has chosen: what the page showed as left out."""


@dataclass(frozen=True)
class Steps:
    """A plan's steps as one reviewer sees them.

    Attributes:
        form: What the reviewer has posted, if the page answers that.
    """

    item: ShownRequest
    form: Mapping[str, str]
    words = plan_words

    @cached_property
    def outline(self) -> Outline:
        return Outline(self.item.request, self.item.stored.whole)

    @property
    def may_choose(self) -> bool:
        outline = self.outline
        return outline.is_independent and self.item.can("approve") and not outline.first_voter

    @cached_property
    def ticked(self) -> set[int]:
        """A browser sends only the boxes that are ticked, so a step that is not named stays out."""
        chosen = self.outline.chosen
        if self.may_choose and self.form.get("type") == "approve":
            return {index for index in chosen if f"step-{index}" in self.form}
        return chosen

    @property
    def agreed(self) -> str:
        return plan_words.ranges(self.outline.left_out)


def evidence(item: ShownRequest, form: Mapping[str, str]) -> Card | None:
    if not item.state.is_plan or not item.request.steps:
        return None
    return Card("plan_steps.html", Steps(item, form))


def adds_to_approval(item: ShownRequest, form: Mapping[str, str]) -> dict[str, object]:
    """Raises ValueError if the plan cannot run with these ticks."""
    if not item.request.independent:
        return {}
    steps = Steps(item, form)
    outline = steps.outline
    if form.get(_AGREED) == steps.agreed and item.state.votes:
        skip = outline.left_out
    else:
        offered = outline.chosen.union(outline.left_out)
        skip = sorted(index for index in offered if f"step-{index}" not in form)
    require_possible(outline, skip)
    return {"skip": skip} if skip else {}


def request_card(page: Page, item: ShownRequest, is_pruned: bool) -> Card | None:
    """On the page of a step, the way to its plan."""
    place = item.state.asked.get("step_of")
    plan = next(iter(page.among([place["plan"]])), None) if place else None
    if not place or plan is None:
        return None
    number = plans.step_number(place["index"])
    return Card("plan_of_step.html", {"plan": plan, "number": number})


PAGES_PART = PagesPart(
    package=__package__,
    request_card=request_card,
    evidence=evidence,
    adds_to_approval=adds_to_approval,
)
