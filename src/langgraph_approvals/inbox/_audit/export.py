"""The events as JSON Lines or CSV."""

import csv
import json
import re
import unicodedata
from datetime import datetime
from typing import TextIO

from ..._model.errors import ApprovalError
from ..._model.json_types import Json
from ..._model.request import public_event
from ..._model.text import visible
from ..._model.values import dumps, portable
from .._store import chain, scans
from .._store.store import Store
from .._store.tenant_scope import ALL_TENANTS, TenantScope
from .._streaming import Progress, checked_span

FORMATS = ("jsonl", "csv")
_COLUMNS = (
    "seq", "at", "type", "request_id", "graph", "tool", "thread_id", "by", "decision", "data",
    "pruned", "hash",
)  # fmt: skip
_FORMULA = ("=", "+", "-", "@")
_NOT_PLAIN = re.compile(r"[^\x20-\x7e]")
# Where the list separator is a semicolon, a spreadsheet starts a cell there, inside quotes or not.
_OPENS_A_CELL = re.compile(r";(?=[\s\"]*[^\sA-Za-z0-9\"])")


def export(
    store: Store,
    file: TextIO,
    *,
    format: str = "jsonl",
    since: datetime | None = None,
    until: datetime | None = None,
    progress: Progress | None = None,
    scope: TenantScope = ALL_TENANTS,
) -> int:
    if format not in FORMATS:
        raise ValueError('format must be "jsonl" or "csv".')
    if not hasattr(file, "write"):
        raise TypeError('Pass an open text file: open(path, "w", encoding="utf-8", newline="").')
    since, until = checked_span(since, until)
    sheet = csv.writer(file, lineterminator="\n") if format == "csv" else None
    count = 0
    with scans.in_order(store, since, until, progress, scope) as rows:
        if sheet:
            sheet.writerow(_COLUMNS)
        for row in rows:
            record = portable(_record(row))
            if not (scope.is_all or row["request_id"] or _is_only_about(scope, record["data"])):
                continue
            if sheet:
                sheet.writerow([_cell(record[name]) for name in _COLUMNS])
            else:
                file.write(dumps(record) + "\n")
            count += 1
    return count


def _is_only_about(scope: TenantScope, data: Json) -> bool:
    """Of an event of the inbox itself, such as a stop, or a reviewer who was added."""
    named = isinstance(data, dict) and (data.get("tenants") or [data.get("tenant")])
    return isinstance(named, list) and all(isinstance(n, str) and scope.covers(n) for n in named)


def _record(row: scans.EventRow) -> dict[str, object]:
    try:
        # The inbox's own events, such as an emergency stop, name no request.
        stored = chain.join(row["skeleton"], row["content"])
        stored["request_id"] = stored.get("request_id", "")
        event = public_event(stored)
        decision = event.data.get("decision", {}).get("type")
    except (ValueError, LookupError, TypeError, AttributeError):
        raise ApprovalError(
            f"Event {row['seq']} of the inbox cannot be read, so the export stops there. Run "
            "`approvals audit verify`."
        ) from None
    worked_out = {
        "at": row["at"].isoformat(),
        "by": event.by,
        "decision": decision,
        "data": event.data,
        "pruned": row["content"] is None and row["content_hash"] is not None,
        "hash": row["hash"] if row["is_sealed"] else None,
    }
    return {name: worked_out[name] if name in worked_out else row[name] for name in _COLUMNS}


def _cell(value: object) -> str:
    if value is None:
        return ""
    if isinstance(value, str):
        text = visible(value).replace("\n", "\\n").replace("\t", "\\t")
    else:
        text = _NOT_PLAIN.sub(_escaped, json.dumps(value, ensure_ascii=False))
    text = _OPENS_A_CELL.sub(r"\\u003b", text)
    start = unicodedata.normalize("NFKC", text.lstrip(' "')[:1])
    return f"'{text}" if start.startswith(_FORMULA) else text


def _escaped(found: re.Match[str]) -> str:
    """Like `visible`, in JSON's own escapes."""
    return found[0] if visible(found[0]) == found[0] else json.dumps(found[0])[1:-1]
