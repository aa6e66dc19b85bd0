"""A property test: a step gives the same result for columns, documents and any batch size."""

import copy

from hypothesis import example, given
from hypothesis import strategies as st

import rowmill
from rowmill import Batch, Field, Schema, Type
from support.memory import Batches, Memory, as_columns
from support.strategies import exact, tables

RULES = ["email", "doc", "doc.email", "**.id", "^a$", "gr*", "a.b", "*.*", "*"]
rules = st.lists(st.sampled_from(RULES), min_size=1, max_size=3, unique=True)


def outcome(step, rules, batches):
    output = Memory()
    try:
        report = step(rowmill.read(Batches(batches)), rules).run(output, on_error="reject")
    except rowmill.JobError as error:
        return str(error)
    return exact(output.rows), report.total


def assert_forms_agree(step):
    """`step` adds a step to a resource, given some field rules."""

    @given(table=tables(), rules=rules)
    @example(
        table=(
            Schema("t", [Field("doc", Type.JSON)]),
            [{"doc": "x"}, {"doc": [1, {"email": None}]}],
        ),
        rules=["doc.email"],
    )
    def check(table, rules):
        schema, rows = table
        untouched = exact(copy.deepcopy(rows))
        expected = outcome(step, rules, [as_columns(schema, rows)])
        assert outcome(step, rules, [Batch.from_documents(schema, rows)]) == expected
        assert outcome(step, rules, [as_columns(schema, [row]) for row in rows]) == expected
        assert exact(rows) == untouched

    check()
