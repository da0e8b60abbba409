"""curl itself, started by bash, is the judge of what a command sends."""

import json
import os
import shlex
import shutil
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_klaus.importers.shell import Shell
from tests.importers.importing import Imports

needs_curl = pytest.mark.skipif(not (shutil.which("curl") and shutil.which("bash")), reason="needs curl and bash")

# Each with the OS variables that its flow must ask for.
COMMANDS = {
    "curl URL/echo": {},
    "curl -sS -X DELETE --url 'URL/echo/7?force&a=1&b=x%20y&a=2#top'": {},
    "curl 'URL/echo?q=a+b&empty=&plus=%2B&list=1,2'": {},
    "curl HOST/echo -XPUT -dname=tea -d 'note=a b&mail=a@b.c'": {},
    "curl URL/echo -d 'a=1&b=two+words'": {},
    "curl URL/echo -d '{\"not\": \"declared as JSON\"}'": {},
    "curl URL/echo -d '' -H 'X-Empty;' -H 'Content-Type:'": {},
    "curl URL/echo --json '{\"price\": 4.50, \"id\": 1234567890123456789, \"on\": \"no\"}'": {},
    "curl URL/echo --json '{\"n\": null, \"e\": \"1e3\"}'": {},
    "curl URL/echo --json '{\"a\":' --json '1,\"a\":2}'": {},
    "curl URL/echo --json '\"text\"'": {},
    "curl URL/echo --json '{\"t\": \"{{env.HOME}} {{{x}}} {{ {\", \"{{k}}\": {\"a\": {}}}'": {},
    "curl URL/echo --json '{\"<<\": \"0o7\"}'": {},
    "curl URL/echo --json '{\"query\": \"query Q { a { b }}\", \"variables\": {}, \"operationName\": \"Q\"}'": {},
    "curl URL/echo -H 'Content-Type: application/vnd.api+json' -d '[1, \"\\u2028 \\ud83d\\ude00 \\u0085\"]'": {},
    "curl URL/echo --data-raw $'it\\'s\\n\\tcaf\\u00e9 \\xe2\\x82\\xac \\041\\r\\n \\\\ \\z\\n\\n'": {},
    "curl URL/echo \\\n  -H \"X-A: \\\"q\\\" \\$5 \\d\" \\\n  -H X-B:a\\ b\\\nc \\\n  --data-raw @home # done": {},
    "curl URL/echo -H 'X-Twice: 1' -H 'x-twice: 2' -H 'X-Name: Zoë 茶' -H 'Host: shop.test'": {},
    "curl URL/echo -r 0-9 -e http://a.test/ --compressed": {},
    "curl URL/echo --data-urlencode 'q=a&b =é' --data-urlencode '=x y' --data-urlencode plain": {},
    "curl -G 'URL/echo?a=1' -d b=2 --data-urlencode 'c=d/e'": {},
    "curl -I URL/echo": {},
    "curl URL/echo -d 'and so on...'": {},
    "curl URL/echo --url-query 'a=b/c' --url-query +d=%41 -d x=1": {},
    "curl URL/echo -F a=1 -F 'a=\"x;y\"' -F 'doc=@notes.txt' -F 'b=@notes.txt;type=text/csv;filename=\"r s.csv\"'": {},
    "curl URL/echo -F 'meta={\"a\":1};type=application/json' --form-string 'at=@x;y' -F 't=hi;filename=t.txt'": {},
    "curl URL/echo --data-binary @notes.txt": {},
    "curl URL/echo/ -T notes.txt -H 'Content-Type: text/plain'": {},
    "curl 'URL/echo/{a,b}/[08-10]'": {},
    "curl -g 'URL/echo/{a}?f[x]=[1-2]' --next URL/echo/2 -d a=1": {},
    "curl URL/echo/日本": {},
    "curl URL/echo --data-binary @- <<EOF\nline \\$1\n  \"two\"\nEOF": {},
    "cat <<'END' | curl URL/echo -d @-\na=$b\n&c=d\nEND": {},
    "echo '{\"a\": 1}' | curl URL/echo --json @- > /dev/null 2>&1 && curl URL/echo/again; curl URL/echo/3 | cat": {},
    "BASE=URL\nexport NAME='a b'\ncurl \"$BASE/echo\" -d \"n=${NAME}\"": {},
    "curl -c jar 'URL/reply?Set-Cookie=a%3D1'\ncurl -b jar URL/echo": {"API_SET_COOKIE": "a=1"},
    "curl -L 'URL/reply?status=302&Location=/echo/on'\ncurl 'URL/reply?status=302&Location=/echo/not'": {},
    "curl URL/echo -u 'ada:p@ss: w0rd'": {"API_PASSWORD": "p@ss: w0rd"},
    "curl URL/echo -u sk_live_key1:": {"API_KEY": "sk_live_key1"},
    "curl http://ada:p%40ss-1@HOST/echo": {"API_PASSWORD": "p@ss-1"},
    "curl URL/echo -H 'Authorization: Basic YWRhOnNlY3JldC0x'": {"API_PASSWORD": "secret-1"},
    "curl URL/echo --oauth2-bearer tok-123 -b 'sid=abc123; theme=dark'": {
        "API_TOKEN": "tok-123",
        "API_COOKIE": "sid=abc123; theme=dark",
    },
    "curl 'URL/echo/k%2B9x7z?api_key=k%2B9x7z&a=b,c' -H 'Authorization: Token t0k3n'": {
        "API_KEY": "k+9x7z",
        "API_TOKEN": "t0k3n",
    },
    "curl URL/echo -d 'user=a@b.c&password=a%26b1'": {"API_PASSWORD": "a&b1"},
    "curl URL/echo --json '{\"user\": {\"password\": \"q\\\"uote1\", \"pin\": 4711}}'": {
        "API_PASSWORD": 'q"uote1',
        "API_PIN": "4711",
    },
    "curl URL/echo -H 'Content-Type: text/xml' -d '<a><s:Password t=\"x\">xml-pw1</s:Password></a>'": {
        "API_PASSWORD": "xml-pw1"
    },
    "MY_TOKEN=tok-456\ncurl URL/echo -H \"X-Thing: $MY_TOKEN\"": {"API_MY_TOKEN": "tok-456"},
    'curl URL/echo -H "Authorization: Bearer $GIVEN" --data-urlencode "a=$GIVEN"': {"GIVEN": "from/the&shell"},
    'curl URL/echo -u "$GIVEN"': {"GIVEN": "ada:from:shell"},
}  # fmt: skip


@needs_curl
@pytest.mark.parametrize("command", COMMANDS)
def test_a_flow_sends_what_curl_sends(imports, command):
    secrets = COMMANDS[command]
    command = command.replace("URL", imports.api.url).replace("HOST", f"127.0.0.1:{imports.api.port}")
    imports.write("notes.txt", b"one\r\ntwo\n")
    # Without the user's .curlrc and proxies.
    bare = {"PATH": os.environ["PATH"], "HOME": str(imports.folder), "LC_ALL": "C.UTF-8"}
    subprocess.run(["bash", "-ec", command], cwd=imports.folder, env=bare | secrets, check=True, capture_output=True)
    by_curl = imports.received()

    report = imports.load(command)

    assert imports.losses == []
    assert {variable["name"] for variable in report["osVariables"]} == set(secrets)
    assert [secret for secret in secrets.values() if secret in imports.written] == []
    assert set(imports.run(os_variables=secrets).values()) == {"passed"}, imports.errors()
    assert by_curl and imports.received() == by_curl


_TEXT = st.text("ab 1#$&;|<>(){}*!~=\\\n\t\"'`é茶", max_size=6)
_PIECES = st.one_of(
    _TEXT.map(lambda text: "'" + text.replace("'", "") + "'"),
    _TEXT.map(lambda text: '"' + "".join(f"\\{c}" if c in '$`"\\' else c for c in text) + '"'),
    _TEXT.map(lambda text: "".join(f"\\{c}" for c in text.replace(" ", "").replace("\t", "")) + "x"),
    st.lists(
        st.sampled_from(["a", "\\n", "\\'", "\\\\", "\\x41", "\\101", "\\u00e9", "\\e", "\\q", '"', "\\cA", "$"])
    ).map(lambda escapes: f"$'{''.join(escapes)}'"),
)


@needs_curl
@settings(max_examples=40)
@given(st.lists(st.lists(_PIECES, min_size=1, max_size=4).map("".join), min_size=10, max_size=10))
def test_words_are_those_of_bash(words):
    line = "printf '%s\\0' " + " \\\n ".join(words)
    printed = subprocess.run(["bash", "-c", line], env={"LC_ALL": "C.UTF-8"}, capture_output=True, check=True).stdout
    ((command,),) = Shell(line, str, str).pipelines()
    assert command.words[2:] == printed.decode().split("\0")[:-1]


@settings(max_examples=150)
@given(
    st.lists(st.sampled_from([*"{}'\"\\ #:-.|a1\n\t\r\x85\u2028\ufeff😀", "{{", "}}", "...", "e3"]), max_size=8).map(
        "".join
    )
)
def test_any_text_is_sent_as_it_is(shared_flows, tmp_path_factory, text):
    imports = Imports(tmp_path_factory.mktemp("text"), shared_flows.api)
    spelt = "$'" + "".join(f"\\x{byte:02x}" for byte in text.encode()) + "'"
    members = shlex.quote(json.dumps({text: [text]}))
    imports.load(
        f"curl {imports.api.url}/echo --data-raw {spelt}$A{spelt} --next {imports.api.url}/echo --json {members}"
    )
    imports.run(os_variables={"A": "-"})
    plain, as_json = (request["body"] for request in imports.received())
    assert (plain.decode(), as_json) == (f"{text}-{text}", [(text, [text])])


def test_it_reads_as_if_written_by_hand(imports):
    imports.load(
        "$ curl 'https://api.shop.test/orders?dry=1' \\\n  -H 'Authorization: Bearer abc123' \\\n"
        """  -H 'Content-Type: application/json' --fail -m 2.5 --data-raw '{"sku":"assam","count":2}'\n"""
    )
    assert imports.read("flows/environments/api-shop-test.yaml") == "baseUrl: https://api.shop.test\n"
    assert imports.read("flows/post-orders.yaml") == (
        "name: POST /orders\n"
        "env: api-shop-test\n"
        "steps:\n"
        "  - name: POST /orders\n"
        "    request:\n"
        "      method: POST\n"
        '      url: "{{baseUrl}}/orders"\n'
        '      query: {dry: "1"}\n'
        '      auth: {bearer: {token: "{{env.API_TOKEN}}"}}\n'
        "      body: {sku: assam, count: 2}\n"
        "      timeoutMs: 2500\n"
        "    assert: {status: [2xx, 3xx]}\n"
    )


def test_what_a_script_takes_from_a_response_is_captured(imports):
    url = imports.api.url
    imports.load(
        f"TOKEN=$(curl -s {url}/token -d client_secret=right-secret | jq -r '.access_token')\n"
        f'KEY=$(uuidgen)\ncurl {url}/echo/$KEY -H "Authorization: Bearer $TOKEN" -H "Idempotency-Key: $KEY"\n'
    )
    assert imports.run(os_variables={"API_CLIENT_SECRET": "right-secret"}) == {"source": "passed"}
    last = imports.api.requests[-1]
    assert last.headers["Authorization"] == "Bearer issued-token-1"
    assert last.path == f"/echo/{last.headers['Idempotency-Key']}"
    assert "issued-token" not in "".join(imports.stored)


def test_nothing_is_run_and_each_loss_is_told(imports):
    imports.load(
        "touch ran\n"
        'curl -k https://a.test/$(touch ran) --proxy-user bob:proxy-pw --frobnicate -H "X: `touch ran`"\n'
        "curl https://a.test/up -F a=1 -F doc=@/etc/hostname -F a=2\n"
        "curl ftp://a.test/file\n"
        "curl https://a.test/bytes --data-binary $'\\xff'\n"
        "curl 'https://a.test/[1-999999999]'\n"
        "curl https://a.test/last\n"
        "  -H 'X-Lost: 1'\n"
    )
    assert not (imports.folder / "ran").exists()
    told = [(loss["place"], loss["message"][:26]) for loss in imports.report["notImported"]]
    assert told == [
        ("line 1", "touch is not a curl comman"),
        ("line 2", "$(touch ...) is not run; d"),
        ("line 2", "$(touch ...) is not run; d"),
        ("line 2", "--insecure is not carried "),
        ("line 2", "--proxy-user is not carrie"),
        ("line 2", "--frobnicate is not carrie"),
        ("line 3", 'the file "hostname" is not'),
        ("line 3", "fields of the same name ar"),
        ("line 4", "the whole request is left "),
        ("line 5", "the command is left out: -"),
        ("line 6", "the command is left out: i"),
        ("line 8", "these options belong to no"),
    ]
    assert imports.read("flows/source.yaml").count("# Not imported (line") == len(told)
    assert len(imports.parsed()["steps"]) == 3
    assert "proxy-pw" not in imports.written


def test_a_command_as_it_is_pasted_from_a_page(imports):
    imports.load("```bash\n$ curl\u00a0https://a.test/x?a=1&b=2 \\  \n  -H X-Id:<YOUR_ID>\n```\n")
    request = imports.parsed()["steps"][0]["request"]
    assert (request["query"], request["headers"], imports.losses) == ({"a": "1", "b": "2"}, {"X-Id": "<YOUR_ID>"}, [])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('curl ^"https://a.test/^" ^\r\n  -H ^"Accept: */*^"', "source:1: this command is written for Windows cmd"),
        ('curl.exe "https://a.test/" `\n -H "A: b"', "written for PowerShell"),
        ('curl https://a.test/\ncurl https://a.test/ -d \'{"a": ', "source:2: a quote is never closed"),
        ('curl https://a.test/ -H "A: ', "a quote is never closed"),
        ("curl https://a.test/ \\\n", "it ends with a backslash"),
        ("curl https://a.test/ -d @- <<EOF\nabc", "a here-document is never closed"),
        ("curl https://a.test/$(date", "a $( is never closed"),
        ("curl https://a.test/ -H", "--header lacks its value"),
        ("curl https://a.test/ -H \u201cA: b\u201d", "a word processor"),
        ("curl " + "$(" * 99, "nested deeper than the limit"),
        ("A=aaaa\n" + "A=$A$A\n" * 60 + "curl a.test", "longer than the limit"),
    ],
    ids=lambda text: text[:30],
)
def test_refusals(imports, text, cause):
    assert cause in imports.refusal(text)


def test_a_redirect_that_curl_would_follow_with_the_method_of_x_is_not_followed(imports):
    imports.load(f"curl -L -X POST '{imports.api.url}/reply?status=302&Location=/echo/on'")
    imports.run()
    assert len(imports.api.requests) == 1 and imports.losses[0].startswith("redirects are not followed")
