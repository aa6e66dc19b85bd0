import base64
import gzip
import logging
import random
import time
from pathlib import Path

import pytest

import rowmill
from rowmill.toolkit import lookback
from rowmill_rest import paging as walking
from support import read_jsonl, rowmill_cli

SECRET = "s3cr3t-Zq81-value"
PAGES = [[{"id": 1}, {"id": 2}], [], [{"id": 3}, {"id": 4}], [{"id": 5}]]
ROWS = [row for page in PAGES for row in page]


def read(server, **options):
    options = {"url": f"{server.url}/users", "max_wait_seconds": 0, **options}
    return list(rowmill.read("rest", **options))


def failure(server, **options):
    with pytest.raises(rowmill.RowmillError) as raised:
        read(server, **options)
    return str(raised.value)


def paged(extra):
    def answer(request):
        query = request.query
        n = int(query.get("offset", 0)) // 2 + int(query.get("page", 1)) - 1
        following = n + 2 if n + 1 < len(PAGES) else None
        data = [] if query.get("offset") == "7" or n >= len(PAGES) else PAGES[n]
        if extra == "link":
            link = {"Link": f'</a>; rel="prev", <?page={following}>; rel="next"'}
            return 200, link if following else {}, {"data": data}
        return {"data": data, **extra(following)}

    return answer


@pytest.mark.parametrize(
    ("paging", "extra"),
    [
        (None, "link"),
        ({"by": "page"}, "link"),
        ({"by": "next_url", "path": "@o.to"}, lambda n: {"@o.to": n and f"/users?page={n}"}),
        ({"by": "cursor", "path": "m.c", "param": "page"}, lambda n: {"m": {"c": n} if n else {}}),
        ({"by": "page", "more": "go"}, lambda n: {"go": bool(n)}),
        ({"by": "page", "total_pages": "n"}, lambda _: {"n": 4}),
        ({"by": "page", "total": "n"}, lambda _: {"n": 5}),
        ({"by": "page"}, lambda _: {"meta": {"totalPages": 4}}),
        ({"by": "offset", "total": "n"}, lambda _: {"n": 7}),
        ({"by": "offset"}, lambda n: {"has_more": bool(n)}),
    ],
)
def test_an_empty_page_does_not_end_a_paging_that_says_there_is_more(api, paging, extra):
    assert read(api(paged(extra)), records="data", paging=paging) == ROWS


def test_an_offset_follows_what_came_when_the_server_caps_the_page(api):
    server = api(lambda request: ROWS[int(request.query["skip"]) :][:2])
    assert read(server, params={"limit": 100}, paging={"by": "offset", "param": "skip"}) == ROWS


def test_a_record_pushed_onto_the_next_page_comes_once(api):
    server = api(lambda r: [ROWS[:3], ROWS[2:], []][int(r.query["page"]) - 1])
    assert read(server, key="id", paging={"by": "page"}) == ROWS


@pytest.mark.parametrize("paging", [None, {"by": "cursor", "path": "nxt"}])
def test_a_missing_or_misspelt_paging_loses_nothing_quietly(api, paging):
    server = api(lambda _: {"data": ROWS, "next_cursor": "b"})
    assert "'next_cursor' says that there is more" in failure(server, records="data", paging=paging)
    assert read(server, records="data", paging={"by": "none"}) == ROWS


def test_loops_are_detected(api, monkeypatch):
    circle = api(lambda r: {"data": [], "c": {"a": "b"}.get(r.query.get("cursor"), "a")})
    options = {"records": "data", "paging": {"by": "cursor", "path": "c"}}
    assert "page 4 has the same address as page 2" in failure(circle, **options)
    assert "page 2 has the same records" in failure(api(lambda _: ROWS), paging={"by": "page"})
    monkeypatch.setattr(walking, "MOST_EMPTY_PAGES", 5)
    endless = api(lambda r: {"data": [], "c": r.query.get("cursor", "") + "x"})
    assert "does not end" in failure(endless, **options)


def test_scenario_2_from_the_command_line(api):
    users = [{"user_id": name, "user_email": f"{name}@example.com"} for name in ("a", "me", "b")]
    pages, asked = [users[:2], [], users[2:]], []

    def answer(request):
        n = int(request.query.get("cursor", 0))
        asked.append((n, time.monotonic()))
        if len(asked) == 2:
            return 429, {"Retry-After": 1}, {}
        return {"data": pages[n], "next": n + 1 if n < 2 else None}

    Path("own.py").write_text(
        "def others(user): return user['user_id'] != 'me'\n"
        "def twice(user): yield from ({**user, 'n': n} for n in (1, 2))\n"
    )
    rowmill_cli(
        *("pipe", "from-rest", "--url", f"{api(answer).url}/users", "--records", "data"),
        *("--paging.by", "cursor", "--paging.path", "next", "--auth.token", SECRET),
        *("python", "--filter", "own.py:others", "hash", "--fields", "user_email"),
        *("python", "--yield-map", "own.py:twice", "to-jsonl", "--path", "out.jsonl"),
    )
    rows = read_jsonl(Path("out.jsonl"))
    assert [(r["user_id"], r["n"]) for r in rows] == [("a", 1), ("a", 2), ("b", 1), ("b", 2)]
    assert "@" not in Path("out.jsonl").read_text()
    assert [n for n, _ in asked] == [0, 1, 1, 2]
    assert asked[2][1] - asked[1][1] >= 1


def test_json_keeps_its_digits(api):
    record = b'{"a":0.10000000000000000001,"b":123456789012345678901234567890,"c":1.50}'
    source = rowmill.read("rest", url=api(lambda _: b"[%b]" % record).url)
    source.run(rowmill.destination("jsonl", path="out.jsonl"))
    assert Path("out.jsonl").read_bytes() == record + b"\n"


def basic(text):
    return f"Basic {base64.b64encode(text.encode()).decode()}"


@pytest.mark.parametrize("by", ["redirect", "link"])
@pytest.mark.parametrize(
    ("options", "sent"),
    [
        ({"auth": {"token": SECRET}}, f"Bearer {SECRET}"),
        ({"auth": {"username": "zoë", "password": SECRET}}, basic(f"zoë:{SECRET}")),
        ({"url": f"http://ada:{SECRET}@HOST/users"}, basic(f"ada:{SECRET}")),
        ({"headers": {"X-Own": SECRET}}, f"X-Own: {SECRET}"),
        ({"auth": {"params": {"k": SECRET}}}, f"k={SECRET}"),
        ({"url": f"http://HOST/users?api_key={SECRET}"}, f"api_key={SECRET}"),
    ],
)
def test_credentials_reach_their_origin_alone_and_no_log(api, caplog, by, options, sent):
    caplog.set_level(logging.DEBUG)
    other = api(lambda _: (403, {}, {"echo": SECRET}))

    def answer(request):
        to, cookie = other.url + request.target, {"Set-Cookie": f"session={SECRET}"}
        if by == "redirect":
            return 302, {"Location": to, **cookie}, {}
        return 200, {"Link": f"<{to}>; rel=next", **cookie}, ROWS

    own = api(answer)
    url = options.get("url", "http://HOST/users").replace("http://HOST", own.url)
    message = failure(own, **options | {"url": url.replace("HOST", own.url[7:])})
    first, second = (f"{r.target} {r.headers}" for r in own.requests + other.requests)
    assert sent in first
    assert "Authorization" not in second
    assert "gets no credentials" in message
    assert SECRET not in second + message + caplog.text


def test_an_oauth2_token_is_fetched_and_renewed(api):
    issuer = api(lambda _: {"access_token": f"t{len(issuer.requests)}"})

    def answer(request):
        page = int(request.query["page"])
        is_valid = request.headers["Authorization"] == f"Bearer t{min(page, 2)}"
        return ROWS[page - 1 : page] if is_valid else (401, {}, {})

    auth = {"token_url": issuer.url, "client_id": "me", "client_secret": "a&b", "scope": "x y"}
    auth["audience"] = "crm"
    assert read(api(answer), auth=auth, paging={"by": "page"}) == ROWS
    assert [(r.headers["Authorization"], r.form) for r in issuer.requests] == 2 * [
        (basic("me:a%26b"), {"grant_type": "client_credentials", "scope": "x y", "audience": "crm"})
    ]
    other = api(lambda _: {"access_token": "t"})
    issuer.answer = lambda _: (307, {"Location": other.url}, {})
    assert "answered 307" in failure(other, auth=auth | {"client_in": "body"})
    assert issuer.requests[-1].form["client_secret"] == "a&b"
    assert other.requests == []


def test_text_stays_text(api):
    server, text = api(lambda _: []), "a&b=c#d +%20\r\nü"
    read(server, url=f"{server.url}?own=1", params={"q": text, "on": True}, headers={"A": "ü; b"})
    assert server.requests[0].query == {"own": "1", "q": text, "on": "true"}
    assert server.requests[0].headers["A"].encode("latin-1").decode() == "ü; b"
    assert "line break" in failure(server, headers={"A": "b\r\nC: d"})
    assert "one line" in failure(server, auth={"token": "b\r\nC: d"})
    assert len(server.requests) == 1


BOMB = gzip.compress(b" " * 2**21)


@pytest.mark.parametrize(
    ("answer", "message", "requests"),
    [
        ((503, {}, SECRET), "503 Service Unavailable; gave up after 2 retries", 3),
        ((429, {"Retry-After": 9000}, {}), "a wait of 9000 seconds", 1),
        ((429, {"Retry-After": "Fri, 01 Jan 2100 00:00:00 GMT"}, {}), "max_wait_seconds", 1),
        ((401, {}, SECRET), "401 Unauthorized; check 'auth'", 1),
        ((200, {"Content-Length": 99}, b"[]"), "is broken", 3),
        ((200, {"Content-Encoding": "gzip"}, BOMB), "larger than 1 MB", 1),
        ((302, {"Location": "/users"}, {}), "more than 10 redirects", 11),
        ((200, {"Link": "<file:///nothing>; rel=next"}, []), "no HTTP address", 1),
        (f"<html>{SECRET}".encode(), "invalid JSON", 1),
        ({"data": [], SECRET: []}, "set 'records' to the path of the records, such as 'data'", 1),
        ([{}, SECRET], "page 1, record 2", 1),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_answer_is_named_and_not_quoted(api, answer, message, requests):
    server = api(lambda _: answer)
    said = failure(server, retries=2, max_response_megabytes=1)
    assert message in said
    assert SECRET not in said
    assert len(server.requests) == requests


def test_a_silent_server_times_out(api):
    server = api(lambda _: time.sleep(1) or [])
    assert "timeout_seconds" in failure(server, timeout_seconds=0.05, retries=0)


def load(server, step="hash", fields="email", **options):
    incremental = {"cursor": "at", "param": "since", "lookback_seconds": 2, "lookback_values": 2}
    options = {"url": f"{server.url}/users", "incremental": incremental, **options}
    source = rowmill.read("rest", **options).add_step(step, fields=[fields])
    source.run(rowmill.destination("jsonl", path="out/"))
    return read_jsonl(Path("out/users"))


@pytest.mark.parametrize(
    ("spell", "passes"),
    [
        (lambda n: f"2024-01-01T00:00:{n:02}Z", lambda at, since: at > since),
        (lambda n: f"2024-01-01 00:00:{n:02}.500", lambda at, since: at >= since),
        (lambda n: f"2024-01-{n:02}", lambda at, since: at > since),
        (lambda n: n, lambda at, since: at > int(since)),
        (lambda n: n, lambda at, since: True),
    ],
)
def test_incremental_runs_lose_and_double_nothing_at_ties(api, spell, passes):
    chance, rows, now = random.Random(8), [], 10

    def answer(request):
        since = request.query.get("since")
        found = [r for r in rows if not since or r["at"] is None or passes(r["at"], since)]
        return chance.sample(found, len(found))

    server = api(answer)
    for number, step in enumerate([0, 0, 1, 5, 0]):
        now += step
        for at in (spell(now), spell(now), spell(now - 1), None):  # a tie, twins, late, and null
            rows.append({"id": number % 3, "at": at, "email": "ada@example.com"})
        loaded = load(server, url=f"{server.url}/users?token={SECRET}{number}")
        assert sorted(str((r["id"], r["at"])) for r in loaded) == sorted(
            str((r["id"], r["at"])) for r in rows
        )
    assert "since" in server.requests[-1].query
    saved = "".join(path.read_text() for path in Path().rglob("*") if path.is_file())
    assert SECRET not in saved
    assert "ada@" not in saved


def test_what_an_incremental_job_refuses(api, monkeypatch):
    server = api(lambda _: [{"at": 5, "email": "a", "n": n} for n in range(3)])
    with pytest.raises(rowmill.JobError, match="is protected"):
        load(server, fields="at")
    with pytest.raises(rowmill.JobError, match="no record has the cursor 'ta'"):
        load(server, incremental={"cursor": "ta", "param": "since"})
    with monkeypatch.context() as patch:
        patch.setattr(lookback, "MOST_REMEMBERED", 2)
        with pytest.raises(rowmill.RunError, match="too many to tell apart"):
            load(server)
    assert len(load(server)) == 3
    with pytest.raises(rowmill.JobError, match="rowmill reset"):
        load(server, params={"team": 2})


@pytest.mark.parametrize("rule", ["own.email", "**.email"])
def test_a_checkpoint_without_a_key_depends_on_all_but_the_protected_values(api, rule):
    own = {"at": 5, "email": "a", "n": 1}
    server, incremental = api(lambda _: [{"own": own}]), {"cursor": "own.at", "param": "since"}
    for covering in ("own", "own.at"):
        with pytest.raises(rowmill.JobError, match="is protected"):
            load(server, "drop", covering, incremental=incremental)
    for change, rows in [({}, 1), ({"email": "b"}, 1), ({"n": 2}, 2)]:
        own |= change
        assert len(load(server, "drop", rule, incremental=incremental)) == rows
