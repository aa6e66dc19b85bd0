"""The form and size of a batch never change the result of hash, drop or umlaut."""

import pytest

import rowmill
from rowmill import Field, Schema, Type
from support.batch_forms import assert_forms_agree
from support.memory import Batches, Memory, as_columns

STEPS = {
    "hash": lambda r, rules: r.add_step("hash", fields=rules, optional=True),
    "hash-tidied": lambda r, rules: r.add_step(
        "hash", fields=rules, trim=True, lowercase=True, length=16, optional=True
    ),
    "hash-into": lambda r, rules: r.add_step(
        "hash", fields=rules[0], into=["x", "y"], optional=True
    ),
    "hash-beside": lambda r, rules: r.add_step(
        "hash", fields=rules[0], into="x", keep_original=True, optional=True
    ),
    "drop": lambda r, rules: r.add_step("drop", fields=rules, optional=True),
    "keep": lambda r, rules: r.add_step("drop", keep=rules, optional=True),
    "umlaut": lambda r, _: r.add_step("umlaut", values=True),
}


@pytest.mark.parametrize("step", STEPS)
def test_both_forms_and_any_batch_size_agree(step):
    assert_forms_agree(STEPS[step])


def test_the_main_job_never_leaves_the_columns_form():
    schema = Schema("t", [Field("email", Type.TEXT), Field("phone", Type.TEXT)])
    source = Batches([as_columns(schema, [{"email": "a", "phone": "b"}])])
    output = Memory()
    rowmill.read(source).add_step("hash", fields="email").add_step("drop", fields="phone").run(
        output
    )
    assert [batch.is_columnar for batch in output.batches] == [True]
