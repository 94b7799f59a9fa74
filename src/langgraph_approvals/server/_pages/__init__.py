"""The review pages."""

from fastapi import FastAPI

from . import bulk, dashboard, deciding, entrance, lists


def add_pages(app: FastAPI) -> None:
    for module in (entrance, lists, deciding, bulk, dashboard):
        app.include_router(module.router, include_in_schema=False)
    app.state.site.error_page = entrance.error_page
