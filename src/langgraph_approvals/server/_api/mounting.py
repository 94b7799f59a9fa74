"""The API, put together from its own routes and those of the features."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from fastapi import APIRouter
from pydantic import BaseModel
from starlette.requests import Request
from starlette.responses import Response

from ..._caching import cached_property
from .._auth import ApiReviewer
from .._problems import StrictJSON
from .._site import prefix
from . import models, openapi, reports, routes


@dataclass(frozen=True)
class ApiPart:
    """What a feature adds to the API.

    Attributes:
        router: Its routes, on an `api_router()`.
        bodies: The models of their bodies, by the names that the routes give to `described`.
    """

    router: APIRouter
    bodies: Mapping[str, type[BaseModel]]


class Api:
    """Every route of the API, and the OpenAPI document that describes them."""

    def __init__(self, parts: Sequence[ApiPart]) -> None:
        self._bodies = dict(models.BODIES)
        self.router = openapi.api_router()
        self.router.include_router(routes.router)
        for part in parts:
            self.router.include_router(part.router)
            self._bodies.update(part.bodies)
        self.router.include_router(reports.router)
        self.router.add_api_route("/openapi.json", self.get_openapi, include_in_schema=False)

    @cached_property
    def document(self) -> dict[str, Any]:
        return openapi.document(self.router.routes, self._bodies)

    def get_openapi(self, request: Request, _: ApiReviewer) -> Response:
        return StrictJSON({**self.document, "servers": [{"url": prefix(request) or "/"}]})
