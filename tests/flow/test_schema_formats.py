import pytest

from pytest_klaus.schemas.formats import FORMATS

# A format whose package is missing passes everything, so each has a value to refuse.
SAMPLES = {
    "date": ("2024-02-29", "2023-02-29"),
    "date-time": ("2024-02-29T10:00:00Z", "2024-02-29 10:00"),
    "duration": ("P1DT2H", "1 day"),
    "email": ("ada@example.test", "ada"),
    "hostname": ("example.test", "-example.test"),
    "idn-email": ("åsa@example.test", "åsa"),
    "idn-hostname": ("köln.test", "köln..test"),
    "ipv4": ("127.0.0.1", "127.0.0.256"),
    "ipv6": ("::1", ":::1"),
    "iri": ("https://köln.test/straße?ü#é", "/straße"),
    "iri-reference": ("../straße", "\\straße"),
    "json-pointer": ("/a/0", "a/0"),
    "regex": ("a+", "a("),
    "relative-json-pointer": ("1/a", "/a"),
    "time": ("10:00:00Z", "25:00:00Z"),
    "uri": ("https://example.test/a", "https://köln.test/"),
    "uri-reference": ("../a", "a b"),
    "uri-template": ("/users/{id}", "/users/{id"),
    "uuid": ("0b9e1c1e-5c0a-4b7e-9a55-0f1d3a6c8e21", "0b9e1c1e"),
}
IRIS = {
    "urn:isbn:123": True,
    "http://user:pw@[2001:db8:0:0:0:0:0:1]:80/": True,
    "http://[::1]/": True,
    "http://a.test/\U0001f600": True,
    "http://a.test/?\ue000": True,
    "http://a.test/\ue000": False,
    "http://a.test/#?\ue000": False,
    "http://a.test/\ufffe": False,
    "http://a.test/\x85": False,
    "http://a.test/a b": False,
    "http://a.test/%é": False,
    "http://a.test/\n": False,
    "http://a.test:８０/": False,
    "http://[::ffff:01.2.3.4]/": False,
    "http://[v1.é]/": False,
    "é://a.test/": False,
}


@pytest.mark.parametrize("name", SAMPLES)
def test_a_format_is_checked_on_text_only(name):
    good, bad = SAMPLES[name]
    assert [FORMATS.conforms(value, name) for value in (good, bad, 1)] == [True, False, True]


def test_an_empty_hostname_is_refused():
    assert not FORMATS.conforms("", "hostname")


@pytest.mark.parametrize("name", ["iri", "iri-reference"])
def test_iris(name):
    assert {text: FORMATS.conforms(text, name) for text in IRIS} == IRIS


@pytest.mark.parametrize(
    ("text", "is_valid"),
    [
        *((text, True) for text in ("te~st@example.com", '"joe @bloggs"@a.b', "a@[127.0.0.1]", "a@[IPv6:::1]", "a@b")),
        *(
            (text, False)
            for text in ("a @b.c", ".a@b.c", "a..b@c.d", "a@b=c.d", "a@[1.2.3.300]", "a@b\n", "a@", "a@-b")
        ),
    ],
)
def test_an_email_is_a_mailbox_of_rfc_5321(text, is_valid):
    assert FORMATS.conforms(text, "email") is is_valid
