"""The service, as the reviewer whom a request's credential names."""

from typing import Annotated

from fastapi import Depends
from starlette.requests import Request

from ...inbox._service import Service
from .._auth import ApiReviewer
from .._site import site_of


async def _service(request: Request, reviewer: ApiReviewer) -> Service:
    return site_of(request).access.service(reviewer)


ApiService = Annotated[Service, Depends(_service)]
