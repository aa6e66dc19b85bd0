import json
import tracemalloc
from decimal import Decimal
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import rowmill
from rowmill import JobError, RunError
from rowmill_jsonl import records
from rowmill_jsonl.source import JsonlSource
from support import read_jsonl, rowmill_cli
from support.memory import Memory

ROWS = [{"name": "Jörg \u2028 😀", "n": 1}, {"tags": ["]", {"a": '"}\\'}]}, {}]
LINES = [json.dumps(row, ensure_ascii=False) for row in ROWS]
EMAIL = "kim@example.test"


def source(data, name="in.jsonl", **options):
    Path(name).write_bytes(data.encode() if isinstance(data, str) else data)
    return rowmill.read("jsonl", path=name, **options)


def rejecting(resource):
    memory = Memory()
    resource.run(memory, on_error="reject")
    [saved] = Path(".rowmill").rglob("*.jsonl")
    assert EMAIL not in saved.read_text()
    return memory.rows, [record["position"] for record in read_jsonl(saved)]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize(
    "text",
    [
        "\n".join(LINES),
        "\r\n".join(LINES) + "\r\n",
        "\r".join(LINES),
        "\n \t\n" + "\n\n".join(LINES) + "\n\n",
        "\n\ufeff".join(LINES),
        json.dumps(ROWS),
        "\n" + json.dumps(ROWS, indent=2, ensure_ascii=False).replace("\n", "\r\n"),
        "\n".join(json.dumps(row, indent=2) for row in ROWS),
        json.dumps(ROWS[:1]) + "\n" + json.dumps(ROWS[1:]),
    ],
    ids=["lf", "crlf", "cr", "blank", "joined", "array", "indented", "jq", "pages"],
)
def test_files_as_people_save_them(text, encoding):
    assert list(source(text.encode(encoding))) == ROWS


@pytest.mark.parametrize("data", [b"", b"\n \n", b"[]", b" [\n]\n", b"\xef\xbb\xbf", b"\xff\xfe"])
def test_empty_input_gives_an_empty_output(data):
    source(data).run(rowmill.destination("jsonl", path="out.jsonl"))
    assert Path("out.jsonl").read_bytes() == b""


def test_a_json_file_may_be_one_object_or_lines():
    assert list(source('{"a": [\n{"b":"}"}\n]}', "in.json")) == [{"a": [{"b": "}"}]}]
    lines = source('{"a":"{"}\n{"a":\n{"a":2}', "in.json")
    assert rejecting(lines) == ([{"a": "{"}, {"a": 2}], ["in.json, line 2"])


def test_another_encoding_is_named_not_guessed():
    data = '{"name":"Jörg"}'.encode("cp1252")
    with pytest.raises(RunError, match=r"line 1: .*UTF-8.*'encoding'"):
        list(source(data))
    assert list(source(data, encoding="cp1252")) == [{"name": "Jörg"}]
    with pytest.raises(RunError, match="is not valid utf-16"):
        list(source("{}\n{}".encode("utf-16")[:-1]))
    with pytest.raises(JobError, match="unknown encoding"):
        source(data, encoding="ansi-ish")


@pytest.mark.parametrize("layout", ["{}\n", "[{}]"])
def test_numbers_keep_their_digits_and_nothing_is_inferred(layout):
    line = (
        '{"a":9007199254740993,"b":12345678901234567890.123456789,"c":1.10,"d":1e400,"e":0.0000001,'
        '"f":18000000000000000001000,"g":"01234","h":"2024-01-02","i":1,"j":1.0,"k":null}'
    )
    resource = source(layout.format(line))
    resource.run(rowmill.destination("jsonl", path="out.jsonl"))
    assert Path("out.jsonl").read_text() == line + "\n"
    assert list(resource) == [json.loads(line, parse_float=Decimal)]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('{"e":"EMAIL"', "invalid JSON"),
        ('{"e":EMAIL}', "invalid JSON"),
        ('"EMAIL"', "must be a JSON object"),
        ('{"EMAIL":1,"EMAIL":2}', "same key twice"),
        ('{"e":"EMAIL","n":NaN}', "no NaN or Infinity"),
        ('{"e":"EMAIL",}', "trailing comma"),
        ("// EMAIL", "no comments"),
        ("```EMAIL", "code fence"),
        ("{'e':'EMAIL'}", "double quotes"),
        ('{"e":"EMAIL"}{}', "a line of its own"),
        ('{"e":' + "[" * 100_000, "more than 128 levels"),
    ],
    ids=lambda value: value[:20],
)
def test_a_broken_line_is_placed_but_not_quoted(line, cause):
    resource = source('{"n":1}\r\n\r\n' + line.replace("EMAIL", EMAIL) + '\r\n{"n":2}')
    with pytest.raises(RunError, match=rf"in\.jsonl, line 3: .*{cause}") as caught:
        list(resource)
    assert EMAIL not in str(caught.value)
    assert rejecting(resource) == ([{"n": 1}, {"n": 2}], ["in.jsonl, line 3"])


def test_bad_lines_far_down_keep_their_numbers():
    lines = ["oops" if n % 9973 == 0 else f'{{"n":{n},"pad":"{n:040}"}}' for n in range(1, 30_000)]
    rows, places = rejecting(source("\n".join(lines)))
    assert [row["n"] for row in rows] == [n for n in range(1, 30_000) if n % 9973]
    assert places == [f"in.jsonl, line {n}" for n in (9973, 19946, 29919)]


def test_bad_items_of_an_array_are_set_aside():
    text = f'[\n{{"n":1}},\n"{EMAIL}", 7,\n\n{{"e":{EMAIL}}},\n{{"n":2}}]'
    rows, places = rejecting(source(text, "in.json"))
    assert rows == [{"n": 1}, {"n": 2}]
    assert places == [f"in.json, item {n} (line {line})" for n, line in ((2, 3), (3, 3), (4, 5))]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('[{"n":1},\n{"n":2}', "line 2: .*closing ] is missing"),
        ('[{"n":1},\n{"n":', "line 2: .*ends inside the value"),
        ('[{"n":1}\n{"n":2}]', "line 2: .*a comma"),
        ('[{"n":1},\n]', "line 2: .*after a last comma"),
        ('[{"n":1},{\n"n":"x},\n{"n":2}]', "line 2: .*string is not closed"),
        ('[{"n":1}]\n{"n":2}', "line 2: .*text after the array"),
        ("[" * 1_000_000, "line 1: .*more than 128 levels"),
    ],
    ids=lambda value: value[:20],
)
def test_a_broken_array_stops_even_a_rejecting_run(text, message):
    with pytest.raises(RunError, match=rf"in\.json, {message}"):
        source(text, "in.json").run(Memory(), on_error="reject")


@pytest.mark.parametrize("layout", ["{}", "[{}]"])
def test_the_limit_on_nesting_is_exact(layout):
    def nested(depth):
        return source(layout.format('{"a":' * depth + "1" + "}" * depth))

    assert len(list(nested(128))) == 1
    with pytest.raises(RunError, match="more than 128 levels"):
        list(nested(129))


def test_a_line_past_the_limit_is_set_aside():
    resource = source(b'{"n":1}\n{"s":"' + b"x" * 64 * 2**20 + b'"}\n{"n":2}\noops')
    assert rejecting(resource) == ([{"n": 1}, {"n": 2}], ["in.jsonl, line 2", "in.jsonl, line 4"])


def endless(start, chunk):
    yield start
    yield from [chunk] * (70 * 2**20 // len(chunk))
    pytest.fail("it read far past the limit")


def test_an_endless_row_is_refused_at_the_limit():
    assert not next(records.split_records(endless(b'{"s":"', b"x" * 2**20), "in", "")).texts
    with pytest.raises(RunError, match="larger than the limit of 64 MiB"):
        next(records.split_records(endless(b'[{"s":"', b"x" * 2**20), "in", ""))


def test_an_array_is_streamed():
    chunks = [b"[", *[b'{"s":"%b"},' % (b"x" * 2**16)] * 1000, b"{}]"]
    tracemalloc.start()
    count = sum(len(found.texts) for found in records.split_records(iter(chunks), "in", ".json"))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == 1001
    assert peak < sum(map(len, chunks)) / 4


TEXT = st.text('"\\[]{},:\n\r aö', max_size=5)
VALUES = st.recursive(
    st.none() | st.integers() | TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
    max_leaves=8,
)


@given(st.lists(st.dictionaries(TEXT, VALUES, max_size=3), max_size=6), st.integers(1, 60))
def test_where_chunks_end_changes_nothing(rows, size):
    def cut(text):
        data = text.encode()
        chunks = (data[start : start + size] for start in range(0, len(data), size))
        found = records.split_records(chunks, "in", "")
        pairs = [pair for each in found for pair in zip(each.numbers, each.texts, strict=True)]
        return [(number, json.loads(text)) for number, text in pairs if text]

    lines = [json.dumps(row, ensure_ascii=False) for row in rows]
    for text in (
        "\n".join(lines),
        "\r\n".join(lines),
        json.dumps(rows),
        json.dumps(rows, indent=1),
    ):
        assert cut(text) == list(enumerate(rows, start=1))


def test_the_command_reports_a_broken_line_and_writes_nothing():
    source(f'{{"n":1}}\n{{"e":"{EMAIL}\n')
    done = rowmill_cli(
        "pipe", "from-jsonl", "--path", "in.jsonl", "to-jsonl", "--path", "out/o.jsonl", code=1
    )
    assert "in.jsonl, line 2" in done.stderr
    assert "on_error: reject" in done.stderr
    assert EMAIL not in done.stderr
    assert not Path("out").exists()


def test_short_chunks_are_joined_within_a_batch_s_size_and_keep_their_lines(monkeypatch):
    monkeypatch.setattr("rowmill_files.text.CHUNK_BYTES", 100)
    monkeypatch.setattr(records, "BATCH_BYTES", 1000)
    Path("in.jsonl").write_text("".join(f'{{"line":{n},"v":"{"x" * 80}"}}\n' for n in range(1, 91)))
    reader = JsonlSource(path="in.jsonl").open(rowmill.Context())
    batches = [batch for part in reader.partitions(rowmill.Demand()) for batch in reader.read(part)]
    assert [len(batch) for batch in batches] == [10] * 9
    assert [row["line"] for batch in batches for row in batch.documents()] == list(range(1, 91))
    assert [line for batch in batches for line in batch.positions] == list(range(1, 91))
