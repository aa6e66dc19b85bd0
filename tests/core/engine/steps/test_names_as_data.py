"""The names within a document may be data, so no hint quotes them."""

import pytest

import rowmill


def test_the_hint_for_a_rule_has_a_star_for_a_name_that_the_rule_lacks():
    rows = rowmill.resource([{"contacts": {"Jo Roe": {"email": "a"}}}])
    with pytest.raises(rowmill.JobError, match=r"did you mean 'contacts\.\*\.email'") as raised:
        list(rows.add_step("hash", fields=["contacts.email"]))
    assert "Roe" not in str(raised.value)
