"""S3 allows keys that MinIO refuses to store, so a small server lists one."""

import pytest

import rowmill

LISTING = (
    "<ListBucketResult><Contents><Key>{}</Key><Size>9</Size><ETag>e</ETag>"
    "<LastModified>2024-01-02T03:04:05.000Z</LastModified></Contents></ListBucketResult>"
)


def read(server, path):
    credentials = {"access_key_id": "id", "secret_access_key": "the secret"}
    return list(rowmill.read("jsonl", path=path, endpoint=server.url, credentials=credentials))


@pytest.mark.parametrize("key", ["in//a.jsonl", "in/../a.jsonl", "in/a&#9;.jsonl"])
def test_a_key_that_cannot_be_read_is_no_lost_connection(api, key):
    server = api(lambda r: LISTING.format(key).encode() if r.query else (404, {}, b""))
    with pytest.raises(rowmill.RunError, match=r"a//b.*rename it") as raised:
        read(server, "s3://files/in/")
    assert not isinstance(raised.value, rowmill.TransientError)


def test_such_a_path_is_refused_before_any_request(api):
    server = api(lambda _: b"")
    with pytest.raises(rowmill.JobError, match="empty part"):
        read(server, "s3://files/in//a.jsonl")
    assert server.requests == []
