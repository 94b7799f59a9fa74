"""What typed text is read as."""

import re
from decimal import Decimal
from typing import Literal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel, create_model

from langgraph_approvals._model.values import dumps
from langgraph_approvals.server._pages import forms


def field(annotation, old):
    schema = create_model("Args", x=(annotation, ...)).model_json_schema()
    [made] = forms.edit_fields({"args": {"x": old}, "editable": ["x"], "args_schema": schema})
    return made


def typed(annotation, old, text):
    made = field(annotation, old)
    values = forms.read([made], {made.key: text})
    assert made.text == text.replace("\r\n", "\n")
    return values.get("x"), made.error


@pytest.mark.parametrize(
    "text",
    [
        *("1,5", "1.000,50", "1.000", "-12.345", "1,000", "1,000.50", "1.000.000", "1 000"),
        *("1\u00a0000", "1'000", "1_000", "\u0661\u0665", "\uff11.\uff10\uff10\uff10", "5-", "5."),
    ],
)
@pytest.mark.parametrize(
    ("annotation", "old"),
    [(int, 7), (float, 7.5), (float | None, None), (Decimal, "7.50"), (Decimal, 7), (int, "7")],
)
def test_a_number_that_could_be_misread_is_refused(annotation, old, text):
    value, error = typed(annotation, old, text)
    assert value is None
    assert error


@pytest.mark.parametrize(
    ("annotation", "old", "text", "expected"),
    [
        (float, 1.0, " 1000.50 ", 1000.5),
        (float, 1.0, "0.125", 0.125),
        (float, 1.0, "1.2340", 1.234),
        (float, 1.0, "\u22125", -5),
        (float, 1.234, "1.234", 1.234),
        (int, 1, "5.0", 5),
        (int, 1, "9007199254740993", 9007199254740993),
        (int | None, 1, "", None),
        (Decimal, "1.50", "0.10000000000000000001", "0.10000000000000000001"),
        (int | str, 1, "A-5", "A-5"),
        (str, "a", "1,5", "1,5"),
        (str, "a", "", ""),
        (str, "a\nb", "a\r\nc", "a\nc"),
        (str, "a\r\nb", "a\r\nc", "a\r\nc"),
        (str, "a\x00b", '"a\\u0000c"', "a\x00c"),
        (bool, True, "false", False),
        (Literal["5", 5], "5", "5", 5),
        (list[float], [1.234], "[1.234, 2.5]", [1.234, 2.5]),
        (dict, {}, '{"a": "1,5"}', {"a": "1,5"}),
    ],
)
def test_what_is_typed_is_what_is_read(annotation, old, text, expected):
    value, error = typed(annotation, old, text)
    assert (dumps(value), error) == (dumps(expected), None)


@pytest.mark.parametrize(
    ("annotation", "old", "text", "said"),
    [
        (float, 1.0, "1.000", "Type 1000 if"),
        (float, 1.0, "0.10000000000000000001", "exactly"),
        (float, 1.0, "1e999", "exactly"),
        (float, 1.0, "nan", "plain number"),
        (float, 1.0, "€5", "plain number"),
        (float, 1.0, "", "Fill"),
        (int, 1, "5.5", "whole"),
        (int, 1, "1e9999", "digits"),
        (bool, True, "maybe", "Choose"),
        (list[float], [1], "[1,5]", "comma"),
        (list[float], [1], "[1.000]", "two ways"),
        (list[float], [1], "[NaN]", "plain number"),
        (dict, {}, '{"a": 1, "a": 2}', "twice"),
        (dict, {}, '{"a": ', "line 1"),
        pytest.param(list, [], "[" * 100_000, "deep", id="deep"),
        pytest.param(list, [], '"\\' * 100_000, "not valid", id="quotes"),
    ],
)
def test_an_error_says_what_to_type(annotation, old, text, said):
    assert said in typed(annotation, old, text)[1]


class Line(BaseModel):
    price: Decimal | None = None
    code: str = ""
    parts: list["Line"] = []


@pytest.mark.parametrize("number", ["1.000", " 12.345", "1,5", "1_000", "\u0661\u0665"])
@pytest.mark.parametrize(
    ("annotation", "text"),
    [
        (list[Decimal], '["N"]'),
        (list[float] | None, '[1, "N"]'),
        (tuple[str, Decimal], '["a", "N"]'),
        (dict[str, Decimal], '{"a": "N"}'),
        (Decimal | list[str], '"N"'),
        (Line, '{"parts": [{"parts": [{"price": "N"}]}]}'),
    ],
)
def test_quotes_in_json_do_not_hide_a_number_that_could_be_misread(annotation, text, number):
    assert typed(annotation, None, text.replace("N", number))[1]
    assert typed(annotation, None, text.replace("N", "1000.50"))[1] is None


def test_text_and_the_models_own_numbers_are_not_questioned():
    old = [{"price": "5"}, {"price": "1.250"}]
    assert typed(list[Line], old, '[{"price": "1.250", "code": "1.000"}]')[1] is None
    assert "two ways" in typed(list[Line], old, '[{"price": "1.250"}, {"price": "1.250"}]')[1]


TEXT = st.text(st.characters() | st.sampled_from("\r\n\x00\ud800\u202e\t "))
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.just(10**400) | st.floats() | TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
    max_leaves=5,
)


@settings(derandomize=True, max_examples=300, deadline=None, database=None)
@given(st.sampled_from([str, str | None, int, float, Decimal, bool, dict, object]), VALUES)
def test_an_untouched_value_comes_back_exactly(annotation, old):
    made = field(annotation, old)
    assert not re.search("[\x00\r\ud800\u202e]", made.text)
    for sent in ({made.key: made.text}, {each.key: as_sent(each) for each in made.controls()}):
        assert dumps(forms.read([field(annotation, old)], sent)["x"]) == dumps(old)


def as_sent(control):
    keeps_lines = control.rows or control.kind == "choice"
    return control.text.replace("\n", "\r\n" if keeps_lines else "")


class Address(BaseModel):
    city: str
    floor: int | None = None


@pytest.mark.parametrize(
    ("annotation", "old", "texts", "expected"),
    [
        (Address, {"city": "a"}, ["b", ""], {"city": "b"}),
        (Address, {"city": "a"}, ["a", "3"], {"city": "a", "floor": 3}),
        (Address | None, None, ["", ""], None),
        (Address | None, None, ["b", ""], {"city": "b"}),
        (list[Address], [{"city": "a"}], ["b", ""], [{"city": "b"}]),
        (dict, {"n": 1, "s": "1"}, ["2", "2"], {"n": 2, "s": "2"}),
    ],
)
def test_an_object_has_a_field_for_each_member(annotation, old, texts, expected):
    made = field(annotation, old)
    form = {each.key: text for each, text in zip(made.controls(), texts, strict=True)}
    assert forms.read([made], form) == {"x": expected}
    assert not any(each.error for each in made.controls())


def test_too_many_members_and_a_model_that_holds_itself_still_make_a_form():
    class Tree(BaseModel):
        left: "Tree | None" = None
        right: "Tree | None" = None

    assert len([*field(Tree | None, None).controls()]) == 4
    assert field(list[Address], [{"city": "a"}] * 200).members == []
