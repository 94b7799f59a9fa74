"""A gated call gives its three spans, with OpenTelemetry's API alone."""

from opentelemetry import trace

from langgraph_approvals import otel, requires_approval
from langgraph_approvals.testing import ScriptedReviewer

names = []


class Tracer(trace.NoOpTracer):
    def start_span(self, name, **_):
        names.append(name)
        return trace.INVALID_SPAN


class Provider(trace.TracerProvider):
    def get_tracer(self, *_, **__):
        return Tracer()


@requires_approval
def pay(amount: int) -> str:
    """Pay."""
    return "paid"


otel.instrument(Provider())
ScriptedReviewer("approve").call(pay, {"amount": 5})
assert names == ["approval.request", "approval.decision", "approval.effect"], names
