"""A search finds what a person means, however either side was typed."""

import pytest
from store_process import ask

from langgraph_approvals._model.text import shown
from langgraph_approvals.inbox import Inbox

FOUND = {
    "Inês": [
        "ines",
        "INÊS",
        "Ine\u0302s",
        '"Inês"',
        "'ines'",
        "\u00abInês\u00bb",
        '"ines',
        "ines,",
    ],
    "Joa\u0303o": ["João", "joao"],
    "O\u2019Neill": ["o'neill", "O\u00b4Neill", "o`neill"],
    "d'Arc": ["d\u2019arc"],
    "Łukasz Søren Straße": ["lukasz soren strasse", "strasse lukasz"],
    "\u0130zmir I\u015f\u0131k": ["izmir isik"],
    "Desk\u00a0 lamp\nred": ['"desk lamp"', "\u201edesk lamp\u201c", '"lamp red"'],
    "PO\u20111234": ["po-1234", "po\u2013\uff11234", "\u200bPO-1234"],
    'say "hi"\nC:\\new': ['"C:\\new"', "c:\\new", '"hi"'],
    'XL" 50%_off': ['XL"', "%_"],
    "Ελένη 서울 ガス": ["ελενη", "서울", "\uff76\uff9e\uff7d"],
}


@pytest.mark.parametrize("database", ["sqlite", "postgres"])
def test_each_spelling_finds_its_request_and_no_other(database, request):
    url = request.getfixturevalue("postgres_url") if database == "postgres" else "sqlite://"
    with Inbox(url) as inbox:
        for value in FOUND:
            ask(inbox, args={"name": value})

        def found(words):
            return [each.args["name"] for each in inbox.pending(search=words)]

        for value, spellings in FOUND.items():
            for words in (*spellings, shown(value), shown([value]), f"{shown(value)[:5]}…"):
                assert found(words) == [value], words
        for words in ('"lamp desk"', "カス", "5_%", '"""', "\\u0000"):
            assert found(words) == [], words
