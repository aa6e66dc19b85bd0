"""What the engine does about any step that holds rows back."""

import attrs
import pytest

import rowmill
from rowmill import JobError
from rowmill.engine.planning.planner import planned
from rowmill.engine.running.job_run import JobRun
from support.memory import Memory


@attrs.define
class Hold(rowmill.Transform, rowmill.Step):
    holds_rows = True
    held: list = attrs.field(factory=list)
    has_finished: bool = False

    def bind(self, schema, context):
        self.schema = schema
        return self

    def apply(self, batch):
        self.held.append(batch)
        return batch.head(0)

    def finish(self):
        self.has_finished = True
        return self.held


def users():
    return rowmill.resource([{"email": "a@example.test", "team": "x"}], name="users")


@pytest.mark.parametrize("protector", ["hash", "drop"])
def test_it_is_refused_ahead_of_protection(protector):
    hold = Hold()
    with pytest.raises(JobError, match=f"temporary files would hold values that .*{protector}"):
        users().add_step(hold).add_step(protector, fields=["email"]).run(Memory())
    assert not hold.held


def test_it_may_follow_protection_of_what_an_earlier_step_read():
    rows = users().add_map(lambda row: {**row, "domain": row["email"][2:]})
    rows.add_step("drop", fields=["email"]).add_step(Hold())
    assert list(rows) == [{"team": "x", "domain": "example.test"}]


def test_a_misspelt_rule_ahead_of_it_stops_the_run_before_any_step_finishes():
    hold = Hold()
    with pytest.raises(JobError, match="'emial' matches no field"):
        users().add_step("hash", fields=["emial"]).add_step(hold).run(Memory())
    assert not hold.has_finished


def test_it_is_refused_in_a_run_without_an_end():
    with planned([users().add_step(Hold()).job()]) as [plan]:
        JobRun(plan)
        with pytest.raises(JobError, match="needs the whole input"):
            JobRun(plan, follow=True)
