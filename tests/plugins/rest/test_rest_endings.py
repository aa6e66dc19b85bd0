"""Answers that look like the last page, and are not."""

import pytest

import rowmill

FIRST, SECOND = [{"id": 1}], [{"id": 2}]


def read(server, **options):
    return list(rowmill.read("rest", url=f"{server.url}/users", **options))


@pytest.mark.parametrize(
    "link",
    [
        '<?at=a;b>; rel="next"',
        '<?at=a;b>; title="x=y, <z>; rel=last"; rel=next',
        '</first>; rel="first",<?at=a;b>; REL = "last Next"',
    ],
)
def test_a_link_header_is_read_as_its_standard_says(api, link):
    server = api(lambda r: SECOND if r.target == "/users?at=a;b" else (200, {"Link": link}, FIRST))
    assert read(server) == FIRST + SECOND


@pytest.mark.parametrize(
    ("headers", "extra"),
    [
        ({"X-Total-Count": 2}, {}),
        ({"X-Next-Page": 2}, {}),
        ({"X-WP-TotalPages": 2}, {}),
        ({}, {"meta": {"pagination": {"pageCount": 2}}}),
        ({}, {"total": "2"}),
        ({}, {"continuationToken": "b"}),
        ({}, {"offset": "itr8/rec2"}),
    ],
)
def test_a_job_without_paging_is_not_content_with_the_first_page(api, headers, extra):
    with pytest.raises(rowmill.RunError, match="says that there is more"):
        read(api(lambda _: (200, headers, {"data": FIRST, **extra})), records="data")


def test_one_whole_page_needs_no_paging(api):
    headers = {"X-Total-Count": 1, "X-Next-Page": "", "X-Has-More": "false"}
    body = {"data": FIRST, "total": "1", "offset": "0", "errors": []}
    assert read(api(lambda _: (200, headers, body)), records="data") == FIRST


@pytest.mark.parametrize("failure", [{"data": None, "errors": ["x"]}, {"data": [], "error": "x"}])
def test_an_error_with_status_200_is_not_the_end(api, failure):
    server = api(lambda r: {"data": FIRST} if r.query["page"] == "1" else failure)
    with pytest.raises(rowmill.RunError, match="page 2 has no records, but an error"):
        read(server, records="data", paging={"by": "page"})


def test_a_cursor_that_goes_missing_is_not_the_end_if_more_is_announced(api):
    pages = {None: {"data": FIRST, "to": "b"}, "b": {"data": SECOND, "has_more": True}}
    server = api(lambda r: pages[r.query.get("cursor")])
    with pytest.raises(rowmill.RunError, match="'has_more' says that there is more"):
        read(server, records="data", paging={"by": "cursor", "path": "to"})


@pytest.mark.parametrize(
    "extra",
    [
        {"isLast": False},
        {"is_last_page": "false"},
        {"last": False},
        {"done": False},
        {"more": True},
        {"MoreRecords": 1},
        {"after_cursor": "b"},
        {"paging": {"cursors": {"before": "a", "after": "b"}}},
        {"a": {"b": {"c": {"pageInfo": {"hasNextPage": True}}}}},
        {"meta": [{"more": "true"}]},
        {"links": [{"rel": "self", "href": "/a"}, {"rel": "next", "href": "/b"}]},
        {"count": 2},
        {"next": "b", "total": 1},
        {"next": "b", "tags": {"has_more": False}},
    ],
    ids=str,
)
def test_a_sign_of_more_counts_in_any_spelling_and_place(api, extra):
    with pytest.raises(rowmill.RunError, match="there is more; set 'paging'"):
        read(api(lambda _: {"data": FIRST, **extra}), records="data")


@pytest.mark.parametrize(
    "extra",
    [
        {"isLast": True, "more": False, "after_cursor": None},
        {"after_cursor": "b", "end_of_stream": True},
        {"pageInfo": {"endCursor": "b", "hasNextPage": False}},
        {"next_cursor": "b", "has_more": False},
        {"cursor": "b", "total": 1},
        {"cursor": "b", "next": None},
        {"last_page": 0, "next_offset": -1, "links": {"next": {"href": None}}},
        {"project": {"done": False, "count": 9}, "users": [{"has_more": True}]},
        {"meta": {"rate_limit": {"remaining": 9}}, "more_info": "/help"},
    ],
    ids=str,
)
def test_a_complete_answer_raises_no_alarm(api, extra):
    rows = [{"id": 1, "isLast": False, "next": "b"}]
    assert read(api(lambda _: {"data": rows, **extra}), records="data") == rows


def by_cursor(api, pages, **options):
    """Serve a page for each cursor. A list gives its pages in turn."""

    def answer(request):
        page = pages[request.query.get("cursor")]
        return page.pop(0) if isinstance(page, list) else page

    return read(api(answer), records="data", paging={"by": "cursor", "path": "to"}, **options)


START = {"kind": "users", "status": "ok", "data": FIRST, "to": "b"}
THIRD = [{"id": 3}]


@pytest.mark.parametrize(
    "last", [{}, {"kind": "users", "status": "ok"}, {"nextSyncToken": "s"}, {"to": "b"}], ids=str
)
def test_a_last_page_may_leave_out_its_list(api, last):
    assert by_cursor(api, {None: START, "b": last}) == FIRST
    server = api(lambda r: START if r.query["page"] == "1" else last)
    assert read(server, records="data", paging={"by": "page"}) == FIRST


def test_a_first_page_without_its_list_must_say_that_it_is_empty(api):
    assert by_cursor(api, {None: {"total": 0}}) == []
    for body in ({}, {"items": FIRST, "has_more": False}, {"items": [], "total": 0}):
        with pytest.raises(rowmill.RunError, match="set 'records'"):
            by_cursor(api, {None: body})


@pytest.mark.parametrize(
    ("extra", "last"),
    [
        ({}, {"message": "slow down"}),
        ({}, {"status": "busy"}),
        ({}, {"maintenance": True}),
        ({}, {"items": SECOND, "has_more": False}),
        ({}, {"has_more": True}),
        ({"total": 2}, {}),
    ],
    ids=str,
)
def test_another_answer_without_the_list_is_not_the_end(api, extra, last):
    with pytest.raises(rowmill.RunError, match="page 2"):
        by_cursor(api, {None: START | extra, "b": last})


@pytest.mark.parametrize(
    "rest",
    [
        {"b": {"data": SECOND, "to": "b"}},
        {"b": {"data": SECOND, "to": "c"}, "c": {"data": [], "to": "c"}},
        {"b": {"data": SECOND, "to": "c"}, "c": {"data": SECOND, "to": "c"}},
    ],
)
def test_a_last_page_may_repeat_its_cursor(api, rest):
    assert by_cursor(api, {None: START, **rest}) == FIRST + SECOND


TIES = [{"id": 2, "at": "b"}, {"id": 3, "at": "b"}]


@pytest.mark.parametrize(
    "stuck",
    [
        START,
        {"data": SECOND, "to": "b", "has_more": True},
        {"data": [], "to": "b", "isLast": False},
        {"data": SECOND, "to": "b", "total": 3},
        {"data": FIRST + SECOND, "to": "b"},
        {"data": TIES, "to": "b"},
        [{"data": SECOND, "to": "b"}, {"data": THIRD, "to": "b"}],
    ],
    ids=["ignored", "more", "not last", "total", "overlap", "ties", "scroll"],
)
def test_a_cursor_that_is_stuck_is_a_loop(api, stuck):
    with pytest.raises(rowmill.RunError, match="the paging loops"):
        by_cursor(api, {None: START, "b": stuck})


def test_with_a_key_the_last_page_may_overlap(api):
    pages = {None: START, "b": {"data": FIRST + SECOND, "to": "b"}}
    assert by_cursor(api, pages, key="id") == FIRST + SECOND


def test_403_is_waited_for_only_with_retry_after_and_within_the_limits(api):
    limited = (403, {"Retry-After": 0}, {})
    assert by_cursor(api, {None: [limited, {"data": FIRST}]}, max_wait_seconds=0) == FIRST
    for answer, message in [
        (limited, "gave up after 5 retries"),
        ((403, {"Retry-After": 9000}, {}), "raise 'max_wait_seconds'"),
        ((403, {}, {}), "check 'auth'"),
    ]:
        with pytest.raises(rowmill.RunError, match=message):
            by_cursor(api, {None: answer}, max_wait_seconds=0)
