"""The soak test's short form, and proof that its judge can fail."""

import pytest

from soak import SoakError, migrations
from soak.memory import levels_off
from soak.oracle import differences, refuse_raw_values
from soak.outputs import Contents, replay
from soak.scenario import Settings, prepared
from support.servers import required


@pytest.mark.slow
@pytest.mark.parametrize("scenario", ["postgres", "mariadb", "cursor"])
def test_outputs_equal_a_fresh_load_through_migrations_and_faults(scenario, tmp_path):
    sizes = {"bursts": 4, "statements": 4000, "changes": len(migrations.KINDS), "faults": 10}
    with required(prepared(Settings(scenario=scenario, seed=1, **sizes), tmp_path)) as soak:
        result = soak.run()
    assert result.comparisons == 4
    assert set(result.changes) == set(migrations.KINDS)
    assert result.faults.total() == 10
    assert result.acceptances > 0


def test_the_judge_sees_rows_values_and_columns():
    fresh = {"t": Contents({1: {"email": "a"}, 2: {"email": "b"}}, {"email": "text"})}
    kept = {"t": Contents({1: {"email": "x"}, 3: {"email": "c"}}, {"email": "text", "ssn": "text"})}
    assert differences(fresh, fresh) == []
    assert differences(kept, fresh) == [
        "t, columns: ssn is 'text', not '<absent>'",
        "t, id 1: email is 'x', not 'a'",
        "t, id 2: missing",
        "t, id 3: should be gone",
    ]
    assert differences(kept, fresh, is_history=True) == differences(kept, fresh)[:-1]


def test_a_raw_value_is_a_leak_until_its_column_is_accepted():
    refuse_raw_values("redis", "raw7.12@example.test", released={7})
    with pytest.raises(SoakError, match="leak"):
        refuse_raw_values("redis", "raw7.12@example.test", released={8})


def test_a_replay_empties_the_table_and_moves_large_values_with_their_keys():
    rows = {9: {"id": 9}}
    entries = [
        {"_op": "truncate"},
        {"_op": "snapshot", "id": 1, "body": "large"},
        {"_op": "delete", "id": 1},
        {"_op": "update", "_unchanged": ["body"], "id": 2},
    ]
    replay(entries, rows)
    assert rows == {2: {"id": 2, "body": "large"}}


def test_memory_may_grow_only_at_first():
    assert levels_off([60, 70, 80, 90, 95] + [100, 102] * 5)
    assert not levels_off(range(100, 130))
