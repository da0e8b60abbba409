"""What is taken for a credential, and what stays readable."""

import base64
import json
import random
import string
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_klaus.masking.detector import Detector
from pytest_klaus.masking.masker import Masker, search_step
from pytest_klaus.masking.rules import DEFAULT_RULES, Rules
from pytest_klaus.masking.shapes import looks_random
from pytest_klaus.model.records import RecordedRequest, RecordedResponse, StepRecord

HEX = "9f2c4e7a1b8d3f60c5a9e2b7d4f81c3a6e0b5d92"
KEY = "Zq7xK2mV9wLp4RtY8nB3cD01"
UUID = "0a5385fa-e1d9-4744-8422-93886ee6b56c"
JWT = "eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.c2lnbmF0dXJl"
PEM = "-----BEGIN RSA PRIVATE KEY-----\nMIIEow+IBAAK/CAQEA\nq7x==\n-----END RSA PRIVATE KEY-----"


def exchange(body=None, *, path="/items", method="GET", status=200, headers=None, sent=None):
    request = RecordedRequest(method, f"http://api.test{path}", body=sent)
    response = RecordedResponse(status, headers=headers or {}, body=body)
    return StepRecord(1, "run", "flow", "step", "2026-01-01T00:00:00Z", request=request, response=response)


def masked(body, rules=DEFAULT_RULES, **keys):
    return Masker(rules=rules).record(exchange(body, **keys)).response.body


NAMES = """password passcode hashed_password client_secret refreshToken pagerduty_token nextcloud_password
    page_access_token SessionToken apiKey API-KEY apikey secretKey private_key password_confirmation password2
    newPassword csrfmiddlewaretoken _csrf JSESSIONID id_token otp pin user[password] db.password"""
OTHER_NAMES = """nextPageToken page_token NextToken continuationToken token_type password_changed_at author authority
    tokenizer passenger bypass compass shipping idempotency_key token_url secret_id key code session passwordless"""


@pytest.mark.parametrize("name", NAMES.split())
def test_a_name_gives_a_credential_away_in_any_format(name):
    assert masked({"a": [{name: "abc"}]}) == {"a": [{name: "***"}]}
    formats = [
        '{"%s": "VALUE", "b": 1}',
        "a=1&%s=VALUE&b=2",
        "/a?%s=VALUE#b",
        "{'%s': 'VALUE'}",
        'f(%s: "VALUE") { id }',
    ]
    formats += ['<input type="hidden" name="%s" value="VALUE">', '<input value="VALUE" name="%s">']
    formats += ['Content-Disposition: form-data; name="%s"\r\n\r\nVALUE\r\n--x']
    formats += (
        [] if "[" in name else ["<a><s:%s x='1'>VALUE</s:b></a>", "<%s><![CDATA[VALUE]]></a>", "a: 1\n%s: VALUE\n"]
    )
    for text in (form % name for form in formats):
        assert masked(text.replace("VALUE", "abc")) == text.replace("VALUE", "***")


@pytest.mark.parametrize("name", OTHER_NAMES.split())
def test_other_names_do_not(name):
    for body in ({name: "abc-12"}, f"{name}=abc-12", f'{{"{name}": "abc-12"', f"<{name}>abc-12</{name}>"):
        assert masked(body) == body


@pytest.mark.parametrize(
    "body",
    [
        {"password": None, "has_password": True, "secret": "", "token": 12, "max_tokens": 256, "pin": "****"},
        {"password": ["This field is required."], "token": ["can't be blank"], "secret": "required"},
        {"password": "must be at least 8 characters", "token": "https://api.test/token/", "secret": "[FILTERED]"},
        {"key": "PROJ-12", "tokens": ["Hello", "world"], "code": "not_found"},
        {"code": "InvalidClientTokenIdException", "key": "uploads/2026/08/photo-1234.jpg", "sig": "my-project-2026-v2"},
        {"id": UUID, "sha": HEX, "commit": {"id": HEX}, "nextPageToken": KEY, "cursor": KEY, "public_key": KEY},
        {"password": {"type": "string", "title": "Password"}, "credentials": {"username": "ada", "id": KEY}},
        {"session": {"id": 7, "userId": KEY}, "authorization": {"amount": 120000, "status": "approved"}},
        {
            "detail": "Invalid token: expired",
            "hint": "Use the Bearer scheme, or Basic authentication",
            "a": "task-" + KEY[:9],
        },
        {"query": "mutation ($password: String!) { login(password: $password) { token } }"},
        {"link": "https://ada@host/a:b@c", "fields": '["password", "email"]', "form": '{"label":"Password:","a":"b"}'},
        {"query": "mutation (\n  $password: String!\n) {\n  token: accessToken\n}", "key": f"uploads/2026/{HEX}"},
        {
            "password": ["validation.required", "too_short"],
            "session": {"commit_sha": HEX},
            "X-Auth-User": "ada-1",
        },
        {"page": f"<p>Fixed in <code>{HEX}</code></p>", "trace": "  login(user, password=password)"},
    ],
    ids=str,
)
def test_what_is_no_credential_stays(body):
    assert masked(body) == body
    assert masked(text := json.dumps(body)) == text


@pytest.mark.parametrize(
    "text",
    [
        '{"token": {"value": "<abc>", "type": "bearer", "expires": 1767225600}}',
        f'{{"tokens": ["<{HEX}>"], "key": "<{UUID}>", "session": {{"handle": "<{KEY}>"}}}}',
        '{"env": [{"name": "DB_PASSWORD", "value": "<abc>"}, {"name": "HOME", "value": "/root"}]}',
        '{"password": "<correct horse battery staple>", "passcode": "<!#%&>", "authorization": "Bearer <abc>"}',
        f'{{"a": "/map?key=<AIza{KEY}>&z=1", "b": "https://app.test/back?state=1&code=<{KEY}>"}}',
        f'{{"a": "see <{JWT}>.", "b": "postgres://ada:<p%40ss>@db/shop", "c": "<sk_live_{KEY}>"}}',
        f'["use <ghp_{KEY}>", "/bot<12:{KEY}{KEY}>/send", "https://hooks.slack.com/services/<T0/B0/{KEY}>"]',
        '{"a": "/login?next=%2Fa%3Fapi_key%3D<abc>%26b%3D1", "b": "Server=db;Password=<abc>;Port=1"}',
        '{"a": "{\\"b\\": {\\"password\\": \\"<abc>\\"}}", "b": "sent Basic <YWRhOmFiYw==>"}',
        f'["https://<{HEX}>@git.test/a", "go to /reset-password/<{KEY}> now", "Your password is: <{KEY}>"]',
        f'["/reset/<{KEY}>/", "/password-reset/MQ/<cx9-{HEX}>", "/verify-email/<{KEY}>", "/invites/{UUID}"]',
        f'{{"secret": "<https://a.test/{KEY}>", "async_token": "<a>", "password": "<My dog Rex 42!>", "n": "b"}}',
        '{"passwords": ["<hunter2x>"], "recovery_codes": ["<abcd 1234>"], "password"  : "<a\\\\>", "n": "b"}',
        json.dumps({"pem": f"<{PEM}>", "aws": "<AKIAIOSFODNN7EXAMPLE>"}),
    ],
)
def test_a_credential_is_masked_in_a_value_and_in_its_text(text):
    real, hidden = text.replace("<", "").replace(">", ""), "***".join(text.replace(">", "<").split("<")[::2])
    assert masked(json.loads(real)) == json.loads(hidden)
    assert masked(real) == hidden


@pytest.mark.parametrize(
    ("name", "value", "shown"),
    [
        ("Authorization", "Bearer abc", "Bearer ***"),
        ("authorization", "AWS4-HMAC-SHA256 Credential=a/b, Signature=c", "AWS4-HMAC-SHA256 ***"),
        ("Proxy-Authorization", KEY, "***"),
        ("Authorization", ["token a", "token b"], ["token ***", "token ***"]),
        ("Cookie", "sid=abc; lang=en", "sid=***; lang=***"),
        ("set-cookie", "sid=abc; Path=/; HttpOnly", "sid=***; Path=/; HttpOnly"),
        ("set-cookie", "a=1; Expires=Wed, 21 Oct 2026 GMT, b=2, c=", "a=***; Expires=Wed, 21 Oct 2026 GMT, b=***, c="),
        ("X-Api-Key", "my key", "***"),
        ("X-Auth-Token", "abc", "***"),
        ("Ocp-Apim-Subscription-Key", "abc", "***"),
        ("location", f"/back#access_token={KEY}&expires_in=60", "/back#access_token=***&expires_in=60"),
        ("Idempotency-Key", UUID, None),
        ("WWW-Authenticate", 'Bearer error="invalid_token", resource_metadata="https://a.test/b"', None),
        ("ETag", f'"{HEX}"', None),
        ("Access-Control-Allow-Credentials", "true", None),
        ("Sec-WebSocket-Key", "dGhlIHNhbXBsZSBub25jZQ==", None),
        ("Authorization", "Bearer ", None),
    ],
)
def test_a_header(name, value, shown):
    assert Masker().record(exchange(headers={name: value})).response.headers == {name: shown or value}


@pytest.mark.parametrize("path", ["/users/ada/tokens", "/v1/api-keys/7/rotate?a=b", "/login", "/auth/signIn/"])
def test_what_a_login_hands_out_is_masked_but_not_its_ids(path):
    ids = {"id": KEY[::-1], "user": UUID, "who": UUID, "ref": HEX[::-1], "author": HEX[:24], "name": "nightly build"}
    ids |= {"created": "2026-12-31T03:51:07Z", "expires": "2026-12-31T03:51:07.123456+01:00"}
    assert masked([ids | {"sha1": HEX}], path=path) == [ids | {"sha1": "***"}]
    assert masked(f"<a><sha1>{HEX}</sha1></a>", path=path) == "<a><sha1>***</sha1></a>"
    assert masked(HEX, path=path) == "***"


@pytest.mark.parametrize("path", ["/commits", "/tokens/7/transfers", "/authors", "/a?next=/login"])
def test_other_paths_hand_out_nothing(path):
    assert masked({"sha1": HEX}, path=path) == {"sha1": HEX}


def test_a_found_value_is_masked_wherever_it_recurs_unless_it_is_short_or_a_word():
    masker = Masker()
    sent = {"password": "admin", "pin": 1234, "secret": "Administrator", "token": "hunter-22"}
    first = masker.record(exchange(sent=sent, headers={"set-cookie": f"region=eu-west-1, x={KEY}"}))
    assert first.request.body == dict.fromkeys(sent, "***")
    echo = ["/admin/users", 1234, "Administrator", "eu-west-1", "was hunter-22", quote(f"a {KEY}")]
    assert masker.record(exchange(echo)).response.body == [*echo[:4], "was ***", "a%20***"]


def test_what_is_sent_as_a_password_is_no_error_message():
    assert Masker().record(exchange(sent={"password": "It is too short."})).request.body == {"password": "***"}


@pytest.mark.parametrize("value", ["Autumn,2024", "abc(123", "[Spring24]", 'ab"cd<12;e=f', "https://a.test/b"])
@pytest.mark.parametrize(("name", "rules"), [("password", DEFAULT_RULES), ("iban", Rules(members=["iban"]))])
def test_any_value_that_is_sent_is_masked_whole(name, rules, value):
    for sent, shown in (({name: value}, {name: "***"}), (f"{name}={value}&a=1", f"{name}=***&a=1")):
        assert Masker(rules=rules).record(exchange(sent=sent)).request.body == shown


def test_a_uuid_under_an_unclear_name_is_masked_only_there():
    assert masked({"key": UUID, "id": UUID}) == {"key": "***", "id": UUID}


def test_a_masked_value_keeps_its_type():
    response = Masker().record(exchange([{"pin": 1234, "otp": "1234"}] * 30)).response
    assert len(response.masked_types) == 60
    assert (response.masked_types["$[29].pin"], response.masked_types["$[29].otp"]) == ("number", "string")


def test_reveal_takes_the_names_of_members_and_headers():
    rules = Rules(revealed=["token", "sha1", "x-api-key", "API_KEY", "lang"])
    body = {"token": JWT, "sha1": HEX, "url": "/a?token=abc"}
    assert masked(body | {"api_key": "abc"}, rules, path="/login") == body | {"api_key": "***"}
    record = Masker(rules=rules).record(exchange(headers={"X-Api-Key": "abc", "cookie": "lang=en; sid=abc"}))
    assert record.response.headers == {"X-Api-Key": "abc", "cookie": "lang=en; sid=***"}


@pytest.mark.parametrize(
    "text",
    [
        '{"a": 1, "password": "VALUE',
        '{"a": [1,, "token": {"value": "VALUE"',
        "[" * 5000 + '{"token": "VALUE"}',
        '{"token": ' + "[" * 5000 + '"VALUE"',
        '\ufeff)]}\',\n{"password":\n  "VALUE"}\n{"password": null}',
        "<a><Password>VALUE",
        "<input type=hidden name=csrf_token value=VALUE>",
        '<input value="VALUE" type=password name=p1>',
        '<entry key="password">VALUE</entry>',
        'name="password"\r\nContent-Type: text/plain\r\n\r\nVALUE\r\n',
        'login(password: """VALUE""")',
        "/a?token[]=VALUE",
        "<p>{&quot;password&quot;: &quot;VALUE&quot;}",
    ],
    ids=lambda text: repr(text[-40:]),
)
def test_a_malformed_or_deep_body_is_masked(text):
    assert masked(text.replace("VALUE", "abc")) == text.replace("VALUE", "***")


@pytest.mark.parametrize("alphabet", ["0123456789abcdef", string.ascii_letters + string.digits + "-_", "base32"])
def test_random_keys_look_random(alphabet):
    dice = random.Random(1)
    if alphabet == "base32":
        keys = [base64.b32encode(dice.randbytes(20)).decode().lower() for _ in range(2000)]
    else:
        keys = ["".join(dice.choices(alphabet, k=32)) for _ in range(2000)]
    assert [key for key in keys if not looks_random(key)] == []


PIECES = [*"\"'\\:=&?;,{}[]<>/% \n@", "password", "key", "name", "value", "token", "%22", "abc", "1234", KEY, JWT, PEM]


@given(st.lists(st.sampled_from(PIECES), max_size=30).map("".join))
def test_any_text_is_searched_and_only_loses_parts(text):
    shown = Masker().text(text)
    position = 0
    for kept in shown.split("***"):
        position = text.index(kept, position) + len(kept)


def test_the_audit_finds_nothing_in_what_was_masked():
    body = {"token": {"value": KEY}, "pin": 1234, "text": f'{{"pin": 1234, "a": "/b?key={HEX}"}} Bearer {JWT}'}
    record = Masker().record(exchange(body, headers={"set-cookie": "a=b; Path=/"}, path="/login?password=abc"))
    search_step(record, detector := Detector(DEFAULT_RULES))
    assert detector.finds == []
