import json
from pathlib import Path

import polars as pl
import pytest

import rowmill
from rowmill_umlaut.transform import Umlaut
from support import rowmill_cli


def spelled(rows, **options):
    return list(rowmill.resource(rows).add_step("umlaut", **options))


@pytest.mark.parametrize("form", [list, pl.DataFrame])
@pytest.mark.parametrize(
    ("name", "plain"),
    [
        ("Größe", "Groesse"),
        ("Gro\u0308ße", "Groesse"),
        ("Äquivalenzprüfung", "Aequivalenzpruefung"),
        ("GRÖẞE", "GROESSE"),
        ("MENÜ", "MENUE"),
        ("U\u0308BER", "UEBER"),
        ("Ö", "Oe"),
        ("café", "café"),
    ],
)
def test_names_at_any_depth_and_values_on_request(form, name, plain):
    rows = form([{name: name, "list": [{name: name, "n": 1}]}])
    assert spelled(rows) == [{plain: name, "list": [{plain: name, "n": 1}]}]
    assert spelled(rows, values=True) == [{plain: plain, "list": [{plain: plain, "n": 1}]}]


@pytest.mark.parametrize("form", [list, pl.DataFrame])
@pytest.mark.parametrize("row", [{"Maße": 1, "Masse": 2}, {"in": {"Maße": 1, "Masse": 2}}])
def test_names_that_would_collide_are_both_named(form, row):
    with pytest.raises(rowmill.RowmillError, match="'Maße' and 'Masse' would both be named"):
        spelled(form([row]))


def test_input_without_umlauts_is_no_error():
    assert spelled([{"a": 1}], values=True) == [{"a": 1}]


@pytest.mark.parametrize("form", [list, pl.DataFrame])
def test_the_summary_counts_what_changed(form):
    rows = form([{"Größe": "groß", "in": ["ä", "a"]}, {"Größe": "klein", "in": []}])
    resource = rowmill.resource(rows).add_step("umlaut", values=True)
    [job] = resource.run(rowmill.destination("jsonl", path="out.jsonl")).jobs
    assert [a.counts for a in job.activities if a.counts] == [{"names": 2, "values": 2}]


def test_a_text_column_gets_room_for_its_longer_values():
    field = rowmill.Field("a", rowmill.Type.TEXT, nullable=False, source_type="char(3)", length=3)
    step = Umlaut(values=True).bind(rowmill.Schema("t", [field]), rowmill.Context())
    assert step.schema.fields == (rowmill.Field("a", rowmill.Type.TEXT, nullable=False, length=6),)


@pytest.mark.parametrize(("on_error", "code"), [("stop", 1), ("reject", 3)])
def test_names_that_collide_stay_hidden_where_the_job_protects(on_error, code):
    Path("in.jsonl").write_text(json.dumps({"contacts": {"Jo Müller": 1, "Jo Mueller": 2}}))
    job = {
        "source": {"uses": "jsonl", "with": {"path": "in.jsonl"}},
        "transform": [{"uses": "umlaut"}, {"uses": "drop", "with": {"fields": ["contacts"]}}],
        "output": [{"uses": "jsonl", "with": {"path": "out.jsonl"}}],
        "on_error": on_error,
    }
    Path("job.yaml").write_text(json.dumps(job))
    said = rowmill_cli("run", "job.yaml", code=code).stderr
    saved = [f.read_text() for f in Path().rglob("*") if f.is_file() and f.name != "in.jsonl"]
    assert "would get the same name" in "".join(saved)
    assert "Jo M" not in said + "".join(saved)
