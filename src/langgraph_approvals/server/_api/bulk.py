"""Several decisions, of which each stands or fails alone."""

from collections.abc import Iterator, Sequence

from ...inbox._service import Service
from .._problems import Problem, problem_for
from . import models
from .models import BulkItem, BulkResult


def decide_each(service: Service, items: Sequence[BulkItem]) -> Iterator[BulkResult]:
    outage: Problem | None = None
    for item in items:
        # Once the database is gone, each further try could wait for a timeout of its own.
        problem = outage
        if problem is None:
            try:
                request = models.summary(service.decisions.decide(item.id, item.decision))
            except Exception as error:
                problem = problem_for(error)
            else:
                yield BulkResult(id=item.id, status=200, request=request, problem=None)
                continue
        outage = problem if problem.status_code == 503 else None
        failed = models.Problem.model_construct(**problem.as_json())
        yield BulkResult(id=item.id, status=problem.status_code, request=None, problem=failed)
