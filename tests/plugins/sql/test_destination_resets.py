"""A full load that merges or appends, and then gains a protecting rule."""

import polars as pl
import pytest

import rowmill
from rowmill import JobError
from support.sql_targets import job_for, load, rows_of


def people(*ids, protects=False):
    frame = pl.DataFrame({"id": ids, "phone": [f"555-{each}" for each in ids]})
    resource = rowmill.resource(frame, name="t", primary_key="id")
    return resource.add_step("drop", fields=["phone"]) if protects else resource


@pytest.mark.parametrize("mode", ["merge", "append"])
@pytest.mark.parametrize("has_additions", [False, True])
def test_a_reset_leaves_no_raw_value(target, mode, has_additions):
    load(people(1, 2), target, mode=mode)
    if has_additions:
        target.execute("CREATE VIEW v AS SELECT id FROM t; ALTER TABLE t ADD mine int")
    with pytest.raises(JobError, match="earlier runs wrote to t; after 'rowmill reset'"):
        load(people(1, protects=True), target, mode=mode)
    rowmill.host.reset([job_for(people(1, protects=True), target, mode=mode)])
    for key in (1, 3):
        load(people(key, protects=True), target, mode=mode)
    rest = (None, None) if has_additions else ()
    assert rows_of(target, "t") == [(1, *rest), (3, *rest)]


@pytest.mark.parametrize("mode", ["merge", "append"])
def test_a_reset_deletes_nothing_from_anothers_table(target, mode):
    target.execute("CREATE TABLE t (id bigint, phone text)")
    load(people(1), target, mode=mode)
    rowmill.host.reset([job_for(people(2, protects=True), target, mode=mode)])
    with pytest.raises(JobError, match="did not make; empty that table"):
        load(people(2, protects=True), target, mode=mode)
    assert rows_of(target, "t") == [(1, "555-1")]
    target.execute("DELETE FROM t")
    load(people(2, protects=True), target, mode=mode)
    assert rows_of(target, "t") == [(2, None)]
