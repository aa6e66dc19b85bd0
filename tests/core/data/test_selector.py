import pytest

from rowmill.toolkit import Selector


def selects(rule, *path, **options):
    spot = Selector([rule], **options).root
    for name in path:
        spot = spot.child(name)
    return bool(spot.rules)


@pytest.mark.parametrize(
    ("rule", "path"),
    [
        ("email", ["Email"]),
        ("email", [" email\u00a0"]),
        ("email", ["\ufeffemail"]),
        ("größe", ["GRO\u0308SSE"]),
        ("^a$", ["^a$"]),
        ("price[eur]", ["price[eur]"]),
        ("*_token", ["API_Token"]),
        ("a*b*c", ["a-b-b-c"]),
        ("profile.contacts[].mail", ["profile", "contacts", "mail"]),
        ("profile.mail", ["profile.mail"]),
        ("contacts[].mail", ["contacts[0].mail"]),
        (r"v\.old", ["v.old"]),
        (r"\*", ["*"]),
        ("**.mail", ["mail"]),
        ("**.mail", ["a", "b", "mail"]),
    ],
)
def test_a_rule_selects(rule, path):
    assert selects(rule, *path)


@pytest.mark.parametrize(
    ("rule", "path"),
    [
        ("email", ["email2"]),
        ("email", ["doc", "email"]),
        ("^a$", ["a"]),
        ("a", ["a.b"]),
        ("ab*ba", ["aba"]),
        (r"v\.old", ["v", "old"]),
        (r"\*", ["a"]),
        ("**.mail", ["mail", "x"]),
    ],
)
def test_a_rule_does_not_select(rule, path):
    assert not selects(rule, *path)


def test_an_exact_selector_minds_case_and_dots():
    assert selects("a.B", "a", "B", exact=True)
    assert not selects("a.B", "a", "b", exact=True)
    assert not selects("a.B", "a.B", exact=True)
