"""The `sqlite` language."""

import pickle
from datetime import date
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rowmill import BadRowError, Batch, Field, JobError, Schema, Type
from rowmill_rdi.sqlite.language import Sqlite
from support.memory import as_columns

GOODS = Schema(
    "goods", [Field("price", Type.DECIMAL), Field("code", Type.TEXT), Field("n", Type.INTEGER)]
)


def evaluate(text, *rows, schema=None, for_key=False):
    formula = Sqlite().compile(text).bind(schema or Schema("t", open=True), for_key=for_key)
    results = formula.values(Batch.from_documents(schema or Schema("t", open=True), list(rows)))
    if schema:
        assert repr(formula.values(as_columns(schema, list(rows)))) == repr(results)
    assert pickle.loads(pickle.dumps(formula)).reads == formula.reads
    formula.close()
    return results


@pytest.mark.parametrize(
    ("text", "row", "expected"),
    [
        ("(0.1 + 0.2) || ''", {}, "0.3"),
        ("concat(a, 1e20, NULL)", {"a": 4.0}, "4.01.0e+20"),
        ("a + 1", {"a": 2**63 - 1}, 2.0**63),
        ("lot || Lot", {"lot": "a", "Lot": "b"}, "ab"),
        ("""'é' || "a""b" || `c d` || [e]""", {'a"b': 1, "c d": 2, "e": 3}, "é123"),
        ("b - a * (SELECT c) -- a remark", {"a": 2, "b": 20, "c": 3}, 14),
        ("(SELECT sum(value) FROM json_each(doc)) + n", {"doc": "[1,2]", "n": 4}, 7),
        ("doc ->> 'k'", {"doc": '{"k": "v"}'}, "v"),
        ("a IS b", {"a": None}, 1),
        ('"a.b"', {"a": None}, None),
        ("date(d, '+1 day')", {"d": date(2024, 2, 28)}, "2024-02-29"),
        ("a", {"a": "'); DROP TABLE t; --"}, "'); DROP TABLE t; --"),
        ("row_number() OVER ()", {}, 1),
    ],
)
def test_results(text, row, expected):
    assert repr(evaluate(text, row, row)) == repr([expected, expected])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("price > 100", 0),
        ("100 > price", 1),
        ("price < n", 1),
        ("price = 3.1", 1),
        ("price BETWEEN 3 AND 4", 1),
        ("price IN (1, 3.1)", 1),
        ("coalesce(price, 0) > 100", 0),
        ("iif(n, price, 0) > 100", 0),
        ("max(price, 5)", 5),
        ("CASE price WHEN 3.1 THEN price END", "3.10"),
        ("price = '3.10'", 1),
        ("price = code", 1),
        ("'$' || price", "$3.10"),
        ("typeof(price)", "text"),
    ],
)
def test_a_decimal_is_text_except_beside_a_number(text, expected):
    row = {"price": Decimal("3.10"), "code": "3.10", "n": 20}
    assert evaluate(text, row, schema=GOODS) == [expected]


@given(st.decimals(-(10**9), 10**9, places=3), st.integers(-(10**9), 10**9))
def test_decimals_compare_as_numbers_do(price, n):
    row = {"price": price, "code": "", "n": n}
    assert evaluate("(price > n) - (price < n)", row, schema=GOODS) == [price.compare(n)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1 +", "syntax error"),
        ("", "syntax error"),
        ("now()", "no such function: now"),
        ("a REGEXP 'b'", "no such function"),
        ("after.id", 'as in "after.id"'),
        ("1), (2", "one expression"),
        ("1); SELECT (2", "one expression"),
        ("? + a", "no parameters"),
        (":p0 + a", "no parameters"),
        (
            "WITH RECURSIVE r(n) AS (SELECT 1 UNION SELECT n + 1 FROM r) SELECT max(n) FROM r",
            "only",
        ),
        ("a + " * 900 + "max(" + "a, " * 200 + "a)", "the limit"),
    ],
    ids=lambda text: text[:20],
)
def test_mistakes_show_at_load(text, message):
    with pytest.raises(JobError, match=message):
        Sqlite().compile(text)


def test_a_field_that_the_table_lacks_shows_at_planning():
    with pytest.raises(JobError, match="did you mean 'price'"):
        Sqlite().compile("Price + 1").bind(GOODS)


@pytest.mark.parametrize("value", [2**63, [1], {"b": 1}])
def test_a_value_that_sqlite_cannot_hold_is_a_bad_row(value):
    with pytest.raises(BadRowError):
        evaluate("a + 1", {"a": value})


@pytest.mark.parametrize("text", ["concat('k:', a)", "concat_ws(':', 'k', a)"])
def test_in_a_key_concat_refuses_null(text):
    rows = [{"a": value} for value in (7, "é", 1e20, True)]
    assert evaluate(text, *rows, for_key=True) == evaluate(text, *rows)
    with pytest.raises(BadRowError, match="null"):
        evaluate(text, {"a": None}, for_key=True)


def test_the_clock_and_chance_are_volatile():
    assert len(set(evaluate("random()", {}, {}, {}))) == 3
    for text in ("random()", "CURRENT_TIMESTAMP", "date('NOW')", "unixepoch()", "strftime('%s')"):
        assert Sqlite().compile(text).bind(GOODS).volatile
    assert not Sqlite().compile("date(code)").bind(GOODS).volatile


FORMS = [
    *("{} || {}", "{} + {}", "{} > {}", "{} LIKE {}", "{} AND {}", "coalesce({}, {})"),
    *("iif(a, {}, {})", "CASE WHEN b THEN {} ELSE {} END", "nullif({}, {})", "(SELECT {}) || {}"),
    *("concat({}, {})", "round({}, {})", "upper({})", "trim({}, {})", "length({})", "date({})"),
    *("CAST({} AS TEXT)", "CAST({} AS INT)", "CAST({} AS REAL)", "CAST({} AS DATE)", "pow({}, {})"),
]
expressions = st.recursive(
    st.sampled_from(["a", "b", "1", "'x'", "NULL"]),
    lambda inner: st.builds(
        lambda f, *n: f"({f.format(*n)})", st.sampled_from(FORMS), inner, inner
    ),
    max_leaves=6,
)


@settings(max_examples=150)
@given(expressions)
def test_a_declared_type_holds_for_every_value(text):
    field = Sqlite().compile(text).bind(Schema("t", open=True)).field
    samples = [None, 0, 2**63 - 1, 1.5, "7", "2024-01-02"]
    results = evaluate(text, *({"a": a, "b": b} for a in samples for b in samples))
    declared = {Type.TEXT: {str}, Type.INTEGER: {int}, Type.FLOAT: {float}}
    allowed = declared[field.type] if field else {str, int, float}
    assert {type(result) for result in results if result is not None} <= allowed


@pytest.mark.parametrize(
    ("text", "logical"),
    [
        ("'k:' || n", Type.TEXT),
        ("round(n * 3.2)", Type.FLOAT),
        ("CAST(n * 12 AS INT)", Type.INTEGER),
    ],
)
def test_usual_expressions_declare_their_type(text, logical):
    assert Sqlite().compile(text).bind(GOODS).field.type is logical


@pytest.mark.parametrize(
    "text",
    [
        "qty",
        "+qty",
        "CASE WHEN qty IS NULL THEN 0 ELSE qty END",
        "CASE WHEN qty > 9 THEN 9 WHEN n THEN qty END",
        "coalesce(absent, qty, 0)",
        'ifnull("doc.qty", 0)',
        "iif(n, qty, other)",
        "nullif(qty, 0)",
        "max(qty, 0)",
        "(SELECT qty AS q)",
    ],
)
def test_a_number_from_json_passes_with_all_its_digits(text):
    numbers = [Decimal("1.5"), Decimal("2.50"), Decimal("0.10000000000000000001"), 3, 0.25]
    rows = [{"qty": qty, "doc": {"qty": qty}, "n": 1, "other": Decimal("0.1")} for qty in numbers]
    assert repr(evaluate(text, *rows)) == repr(numbers)


def test_a_number_from_json_is_text_only_where_the_expression_makes_it_so():
    row = {"qty": Decimal("1.50"), "code": "1.50"}
    for text in ("iif(1, code, qty)", "iif(1, qty || '', qty)", "CAST(qty AS TEXT)"):
        assert evaluate(text, row) == ["1.50"]
    assert evaluate("qty", row, for_key=True) == ["1.50"]
    assert evaluate("json_object('q', qty, 'l', json_array(qty))", row) == ['{"q":1.5,"l":[1.5]}']
    with pytest.raises(BadRowError, match="would round"):
        evaluate("json_array(qty)", {"qty": Decimal("0.10000000000000000001")})
