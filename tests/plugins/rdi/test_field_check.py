"""An expression that names a column which the table lacks is refused at planning."""

import pytest

from rowmill import Field, JobError, Schema, Type
from support import rowmill_cli
from support.memory import as_columns
from support.rdi import jmespath, job, run_folder, sql, step, write_folder

FIELDS = [Field("id", Type.INTEGER), Field("Total", Type.INTEGER), Field("doc", Type.JSON)]
BILLS = as_columns(Schema("bills", FIELDS, key=("id",)), [{"id": 1, "Total": 2, "doc": {"a": 1}}])
UNCERTAIN = step("add_field", field="twice", **sql("Total * 2"))
RENAME = step("rename_field", from_field="Total", to_field="sum")
FULL = {"row_format": "full"}


def keeping(expression):
    return step("filter", **expression)


def jobs(name):
    """The same jobs, around an expression that names `Total` in this spelling."""
    lookup = {"cmd": "GET", "field": "found", "language": "jmespath"}
    test = keeping(sql(f"{name}>1.75"))
    yield job("bills", test)
    yield job("*", test)
    yield job("*", keeping(sql(f"coalesce({name}, 0) > 1")))
    yield job("bills", keeping(jmespath(f"doc.a == `1` && {name} > `1` && id != null")))
    yield job("bills", keeping(jmespath(f"[{name}, doc | a][?@ > `1`]")))
    yield job("bills", UNCERTAIN, keeping(sql(f"twice > {name}")))
    yield job("bills", UNCERTAIN, step("hash", fields=["twice"]), test)
    yield job("bills", step("map", **jmespath("{id: id, Total: doc.a}")), keeping(sql(name)))
    yield job("bills", step("map", **sql({"id": "id", "in": {"n": name}})))
    yield job("bills", step("map", **sql(f'{{"id": "id", "n": "{name}"}}')))
    yield job("bills", step("add_field", fields=[{"field": "n", **sql(name)}]))
    yield job("bills", step("redis.lookup", args=[f"to_string({name})"], **lookup))
    yield job("bills", output={"key": jmespath(f"concat(['k', {name}])")})
    yield job("bills", UNCERTAIN, output={"expire": sql(f"{name} * 100")})
    yield job("bills", keeping(jmespath(f"opcode == 'r' && after.{name} > `1`")), **FULL)
    yield job("bills", keeping(sql(f'"after.{name}" > "key.id"')), **FULL)


@pytest.mark.parametrize(("wrong", "right"), list(zip(jobs("TOTAL"), jobs("Total"), strict=True)))
def test_a_misspelt_column_is_refused_wherever_it_is(redis, wrong, right):
    with pytest.raises(JobError, match=r"a\.yaml.*no field '.*TOTAL'; did you mean '.*Total'"):
        run_folder(write_folder(redis, {"a": wrong}), BILLS)
    assert redis.contents() == {}
    run_folder(write_folder(redis, {"a": right}), BILLS)
    assert len(redis.contents()) == 1


@pytest.mark.parametrize(
    "wrong",
    [
        job("bills", UNCERTAIN, RENAME, keeping(sql("Total"))),
        job("bills", UNCERTAIN, step("remove_field", field="Total"), keeping(sql("Total"))),
        job("bills", keeping(sql("nick IS NULL"))),
        job("*", keeping(sql("nick > 1"))),
        job("bills", keeping(jmespath("Total > `1`")), **FULL),
    ],
)
def test_so_is_a_column_that_is_gone_or_never_was(redis, wrong):
    with pytest.raises(JobError, match="bills has no field"):
        run_folder(write_folder(redis, {"a": wrong}), BILLS)


def test_check_refuses_it(postgres, redis):
    postgres.execute('CREATE TABLE bills (id int PRIMARY KEY, "Total" numeric)')
    folder = write_folder(redis, {"a": job("bills", keeping(sql("TOTAL>1.75")))}, postgres)
    assert "did you mean 'Total'" in rowmill_cli("check", folder, code=2).stderr
