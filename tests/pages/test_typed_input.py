"""A page and the command line read the same text as the same value."""

from decimal import Decimal

import pytest
from pydantic import create_model

from langgraph_approvals._cli.form import Form
from langgraph_approvals._model.values import dumps
from langgraph_approvals.server._pages import forms

REFUSED = "refused"


def on_a_page(schema, old, text):
    [field] = forms.edit_fields({"args": {"x": old}, "editable": ["x"], "args_schema": schema})
    return forms.read([field], {field.key: text}).get("x", REFUSED)


def on_the_command_line(schema, old, text):
    form = Form(schema, {"x": old})
    try:
        form.fill([f"x={text}"])
    except ValueError:
        return REFUSED
    return form.values["x"]


def schema_of(annotation):
    return create_model("Args", x=(annotation, ...)).model_json_schema()


@pytest.mark.parametrize("read", [on_a_page, on_the_command_line])
@pytest.mark.parametrize(
    ("annotation", "old", "text", "expected"),
    [
        (float, 1.5, "1e3", 1000.0),
        (int, 1, "1e3", 1000),
        (int, 1, "5.0", 5),
        (int, 1, "\u22125", -5),
        (int | None, 1, "null", None),
        (list[int], [1], "[1,2]", [1, 2]),
        (list[int], [1], '["7"]', [7]),
        (Decimal, 7, "8", 8),
        (Decimal, "7.5", "10.10", "10.10"),
        (Decimal, 7.5, "0.10000000000000000001", "0.10000000000000000001"),
        (float | str, 7.5, "8.50", 8.5),
        (int | str, 1, "5-", "5-"),
        (list[float], [1.25], "[1.25, 2.50]", [1.25, 2.5]),
        (int, 1, "5.5", REFUSED),
        (float, 1.5, "1.125", REFUSED),
        (Decimal, "7", "1,5", REFUSED),
        (list[float], [1], "[2.500]", REFUSED),
        (list[Decimal], [], '["1.125"]', REFUSED),
    ],
)
def test_both_read_a_text_alike(read, annotation, old, text, expected):
    assert dumps(read(schema_of(annotation), old, text)) == dumps(expected)


@pytest.mark.parametrize(
    ("annotation", "text", "expected"),
    [(list[float], "[1,5]", [1, 5]), (list[int], "[1,500]", [1, 500]), (list, "[1.125]", [1.125])],
)
def test_json_that_a_person_could_mean_otherwise_is_taken_only_where_programs_write(
    annotation, text, expected
):
    assert on_the_command_line(schema_of(annotation), [], text) == expected
    assert on_a_page(schema_of(annotation), [], text) == REFUSED
