"""The names of checkpoints and claims in Redis never change, or jobs would lose their places.

They are digests of the `repr` of options. If a rename of a class or an option fails these tests,
give that class a `__repr__` that returns the old text. Do not change the expected names.
"""

import attrs
import pytest

import rowmill
from rowmill.host import run
from support import rdi
from support.redis_jobs import template
from support.rounds import Numbers


def expression(text, language):
    return {"uses": "expression", "with": {"expression": text, "language": language}}


NEST = {"parent": {"table": "p"}, "parent_key": "n", "nesting_key": "n", "path": "$.rows"}
OUTPUTS = {
    "default": {},
    "mapping": {"mapping": [{"n": "number"}]},
    "template": {"key": template("n:{n}")},
    "jmespath": {"key": expression("concat(['n:', n])", "jmespath")},
    "sql": {"key": expression("'n:' || n", "sql")},
    "sqlite": {"key": expression("'n:' || n", "sqlite")},
    "nest": {"nest": NEST},
}
RDI_OUTPUTS = {
    "rdi default": {},
    "rdi jmespath": {"key": rdi.jmespath("concat(['n:', n])")},
    "rdi sql": {"key": rdi.sql("'n:' || n")},
}
# The checkpoint's field and the claim's field.
EXPECTED = {
    "default": ("job:576b01a4327d146a", "claim/job/t/ae8605ef"),
    "mapping": ("job:017464ee112496e2", "claim/job/t/ae8605ef"),
    "template": ("job:d27936155df5d27d", "claim/job/t/e22ad35f"),
    "jmespath": ("job:ab43d7851a925741", "claim/job/t/e7222b24"),
    "sql": ("job:36c37a1aa6d219a8", "claim/job/t/5f945a14"),
    "sqlite": ("job:e6067d63ab35d2dd", "claim/job/t/51aaa80b"),
    "nest": ("job:e43bca6bbe1ba8f1", "claim/job/t/b47df694"),
    "rdi default": ("main:f9cff2ecd9fa3f4e", "claim/main/t/a86fb8bc"),
    "rdi jmespath": ("main:0cc53de385894bd3", "claim/main/t/4e46240e"),
    "rdi sql": ("main:3c2d0a9c1a6d32d8", "claim/main/t/c030d02c"),
}


def stored_names(server):
    [checkpoint] = server.client.hkeys("rowmill:checkpoints")
    [claim] = server.client.hkeys("rowmill:claims")
    return checkpoint.decode(), claim.decode()


@pytest.mark.parametrize("case", OUTPUTS)
def test_the_names_of_an_output(request, case):
    server = request.getfixturevalue("redis_json" if case == "nest" else "redis")
    output = rowmill.destination("redis", url=server.url, **OUTPUTS[case], **kept_claim(case))
    run([rowmill.read(Numbers(1)).job([output], name="job")])
    assert stored_names(server) == EXPECTED[case]


def kept_claim(case):
    """Return options with which a load that is no change stream records its claim."""
    return {"mode": "replace"} if case == "nest" else {"on_update": "merge"}


@pytest.mark.parametrize("case", RDI_OUTPUTS)
def test_the_names_of_an_rdi_job(redis, case):
    output = RDI_OUTPUTS[case] | {"on_update": "merge"}
    [job] = rdi.load(rdi.write_folder(redis, {"t": rdi.job("t", output=output)}))
    run([attrs.evolve(job, source=attrs.evolve(job.source, component=Numbers(1)))])
    assert stored_names(redis) == EXPECTED[case]
