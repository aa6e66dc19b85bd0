"""The form of a batch, and its size, never change a result."""

import pytest

from support.batch_forms import assert_forms_agree


def twice(row):
    yield row
    row["copy"] = True
    yield row


STEPS = {
    "values": lambda r, rules: r.add_step("hash", fields=rules, optional=True),
    "names": lambda r, rules: r.add_step("drop", fields=rules, optional=True),
    "map": lambda r, _: r.add_map(lambda row: {**row, "types": [type(v).__name__ for v in row]}),
    "filter": lambda r, _: r.add_filter(lambda row: row.get("email") is None),
    "yield_map": lambda r, _: r.add_yield_map(twice),
}


@pytest.mark.slow
@pytest.mark.parametrize("step", STEPS)
def test_both_forms_and_any_batch_size_agree(step):
    assert_forms_agree(STEPS[step])
