"""What is read, and what is written where."""

import codecs
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_klaus.base.errors import DefinitionError
from pytest_klaus.importers.writing import OutputFile, write
from tests.importers.importing import Imports, auth, collection, folder, item, pairs, raw
from tests.importers.test_har import entry, har
from tests.importers.test_openapi import OK, document, parameter, posting
from tests.transport.apps.projects import ask, serve

SOURCES = {
    "curl": "# 注文\ncurl 'https://shop.test/注文' \\\n  -H 'X-Key: k' \\\n  -d 'чай\nشاي'\n",
    "har": har(entry("POST", "/注文", sent={"чай": "شاي"}, answer={"id": 7}), entry("GET", "/注文/7")),
    "postman": collection(
        folder(
            "注文", item("चाय", "{{адрес}}/:a", "POST", "pm.globals.set('值', pm.response.json().值)", body=raw("{}"))
        ),
        folder("Чай", item("شاي", "{{адрес}}/{{值}}", header=pairs(A="1"), auth=auth("bearer", token="t"))),
        variable=pairs(адрес="https://shop.test"),
    ),
    "openapi": document(
        {"/茶/{名}": {"get": OK | {"operationId": "注文", "parameters": [parameter("名", "path")]}}}
        | posting({"schema": {"required": ["a"], "properties": {"a": {"type": "array", "items": {"type": "integer"}}}}})
    ),
}


def text_of(kind):
    return SOURCES[kind] if kind == "curl" else json.dumps(SOURCES[kind], ensure_ascii=False, indent=1)


@pytest.mark.parametrize("kind", SOURCES)
@pytest.mark.parametrize(
    "saved",
    [
        lambda text: codecs.BOM_UTF8 + text.replace("\n", "\r\n").encode(),
        lambda text: text.encode("utf-16"),
        lambda text: text.replace("\n", "\r").encode(),
    ],
    ids=["BOM and CRLF", "UTF-16", "CR"],
)
def test_a_file_as_windows_saves_it(imports, kind, saved):
    clean = imports.load(text_of(kind))
    assert "注文" in "".join(file["file"] for file in clean["files"]) or kind == "har"
    again = imports.load(saved(text_of(kind)))
    assert again["files"] == [file | {"status": "kept"} for file in clean["files"]]


@pytest.mark.parametrize("kind", ["har", "postman", "openapi"])
@pytest.mark.parametrize("share", [0.1, 0.5, 0.999])
def test_a_file_that_is_cut_short(imports, kind, share):
    text = text_of(kind)
    assert "the file may be cut short" in imports.refusal(text[: int(len(text) * share)])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "the file is empty"),
        ("a,b\n1,2\n", "no kind of file that can be imported"),
        ([1], "no kind of file that can be imported"),
        ('{"a": 1,, "b": 2, "c": 3}', "invalid JSON"),
        ('{"item": [],}', "invalid JSON"),
        ('```json\n{"item": []}\n```', "a code fence"),
        ("[" * 100_000, "nested deeper than the limit"),
        (b"\x89PNG\r\n\xff", "not valid UTF-8"),
        ("name: a\nsteps: []\n", "a flow already"),
        ("Invoke-WebRequest -Uri https://a.test", "PowerShell"),
        ({"requests": [], "order": []}, "version 1"),
        ("swagger: '1.2'\n", "Swagger 1.2"),
        (har(), "no API request"),
        (har(entry("GET", "/logo.png")), "no API request"),
        (collection(), "no API request"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_another_kind_of_file(imports, content, cause):
    assert cause in imports.refusal(content)


def test_a_file_over_the_limit(imports):
    assert "larger than the limit of 100 MiB" in imports.refusal(b" " * (100 * 2**20 + 1))


def test_no_name_leads_outside(imports):
    names = ["../../up", "/etc/x", "C:\\x", "..", "", "CON", "_hidden", "a\0b\nc: d", "é" * 300, "Same", "same"]
    folders = (folder(name, item(name, "https://shop.test/", test="lost('\u2028 x: 1\x1b')")) for name in names)
    report = imports.load(collection(*folders), {"name": "../../env", "values": pairs(a="1")})
    written = {path for path in imports.folder.rglob("*") if path.is_file() and not path.name.startswith("source")}
    assert written == {*imports.files, imports.folder / "flows/environments/env.yaml"}
    assert len(imports.cases()) == len(names) == len(report["files"]) - 1


def test_nothing_is_overwritten_or_hidden(imports):
    imports.write("environments/local.yaml", "baseUrl: http://mine.test\n")
    mine = imports.write("flows/get-a.yaml", "name: mine\nsteps: [{name: a, request: {method: GET, url: 'http://a'}}]")
    report = imports.load("curl localhost:1/a")
    assert [file["file"] for file in report["files"]] == ["environments/local-2.yaml", "flows/get-a-2.yaml"]
    assert mine.read_text(encoding="utf-8").startswith("name: mine")


@pytest.mark.parametrize(
    ("existing", "working_folder", "out_dir", "expected"),
    [
        ([], ".", "flows", "flows/environments"),
        (["environments"], ".", "flows", "environments"),
        (["environments"], ".", "flows/new/deep", "environments"),
        (["environments"], "flows", ".", "environments"),
        (["environments", "flows/environments"], ".", "flows/new", "flows/environments"),
        (["other/environments"], ".", "flows", "flows/environments"),
        (["other/environments"], "other", "../flows", "flows/environments"),
    ],
)
def test_the_environment_joins_those_of_the_project(imports, existing, working_folder, out_dir, expected):
    imports.write("pytest.ini", "")
    (imports.folder / working_folder).mkdir(exist_ok=True)
    for name in existing:
        imports.write(f"{name}/staging.yaml", "baseUrl: http://mine.test\n")
    imports.load(f"curl {imports.api.url}/echo", out_dir=out_dir, working_folder=working_folder)
    assert list(imports.folder.rglob("local.yaml")) == [imports.folder / expected / "local.yaml"]
    assert imports.run() == {"GET /echo": "passed"}


def test_an_environments_folder_above_the_project_is_left_alone(tmp_path):
    (tmp_path / "environments").mkdir()
    (tmp_path / "project").mkdir()
    imports = Imports(tmp_path / "project", None)
    imports.load("curl localhost:1/a")
    assert list(imports.statuses_by_file) == ["flows/environments/local.yaml", "flows/get-a.yaml"]


def test_all_files_are_written_or_none(tmp_path):
    (tmp_path / "taken").write_bytes(b"mine")
    with pytest.raises(FileExistsError):
        write([OutputFile(tmp_path / "new/deep/a.yaml", b"a"), OutputFile(tmp_path / "taken", b"b")])
    assert [(path.name, path.read_bytes()) for path in tmp_path.iterdir()] == [("taken", b"mine")]


def key_paths(value, keys=()):
    yield keys
    if isinstance(value, dict | list):
        for key, member in value.items() if isinstance(value, dict) else enumerate(value):
            yield from key_paths(member, (*keys, key))


_ODD = st.sampled_from([None, True, -1, 1.5, "", "{{", "\ud800\n", [], [None], ["a"], [{}], {}, {"a": []}])


@settings(max_examples=300)
@given(st.sampled_from(["har", "postman", "openapi"]), st.data())
def test_any_value_anywhere_gives_valid_flows_or_a_message(tmp_path_factory, kind, data):
    content = owner = json.loads(text_of(kind))
    *above, last = data.draw(st.sampled_from(list(key_paths(content))[1:]))
    for key in above:
        owner = owner[key]
    owner[last] = data.draw(_ODD)
    imports = Imports(tmp_path_factory.mktemp("odd"), None)
    try:
        assert imports.load(json.dumps(content))["files"]
    except DefinitionError:
        assert not imports.files


def test_the_commands(project):
    project.write("command", f"curl {project.api.url}/echo -k -H 'X-Api-Key: key-1234'")
    with (project.folder / "command").open("rb") as piped:
        result = project.klaus("import", "-", "--out-dir", "api/flows", "--text", stdin=piped).expect(0)
    assert result.out.splitlines() == [
        "created  api/flows/environments/local.yaml",
        "created  api/flows/get-echo.yaml",
        "",
        "No credential is written. Set these OS variables, or put them in .env:",
        "  API_KEY  from line 1",
        "",
        "Not imported: 1 thing, each left as a comment.",
        "  line 1: --insecure is not carried over; set http.tls in klaus.config.yaml",
        "",
        "curl checks nothing, so these steps pass on any response: add assertions.",
    ]
    project.write("spec.json", json.dumps(document({"/echo/2": {"get": OK}}, project.api.url)))
    project.klaus("generate", "spec.json", "--out-dir", "api/flows").expect(0)
    assert "2 passed" in project.pytest("api", env={"API_KEY": "key-1234"}).expect(0).out
    assert "not an OpenAPI document" in project.klaus("generate", "api/flows/get-echo.yaml").expect(2).err
    assert "one file at a time" in project.klaus("import", "command", "spec.json").expect(1).err
    assert "cannot read the file" in project.klaus("import", "missing.har").expect(2).err


def test_after_init_the_reports_advice_makes_all_flows_test_the_app(project):
    serve(project)
    project.klaus("init").expect(0)
    mine = project.read("environments/local.yaml")
    project.write("shop.json", json.dumps(collection(item("who", "{{base_url}}/name?as={{username}}"))))
    project.write("env.json", json.dumps({"name": "Local", "values": pairs(base_url=project.api.url, username="ada")}))
    assert project.klaus("import", "shop.json", "env.json").expect(0).json["remarks"] == [
        'There is already an environment "local", so the imported one is environments/local-2.yaml.',
        'The imported flows have "env: local-2". A flow without "env" uses "local", also for those it needs.',
        "To give such flows the imported variables, set run.env to local-2 in klaus.config.yaml.",
        "The URLs start with {{base_url}}, as in the collection.",
        "To test a Python app through klaus_app, set base_url to http://testserver in environments/local-2.yaml.",
    ]
    assert project.read("environments/local.yaml") == mine
    for name, old, new in [
        ("klaus.config.yaml", "env: local", "env: local-2"),
        ("environments/local-2.yaml", project.api.url, "http://testserver"),
    ]:
        project.write(name, project.read(name).replace(old, new))
    project.flow("own", ask("/name"), needs=["shop.yaml"])
    project.pytest("flows/own.yaml").expect(0)
    assert [line["request"]["url"] for line in project.lines()] == [
        "http://testserver/name?as=ada",
        "http://testserver/name",
    ]


def test_init_after_an_import_names_the_environment_that_the_flows_use(project):
    project.write("command", f"curl {project.api.url}/echo")
    project.klaus("import", "command").expect(0)
    assert "Set baseUrl in flows/environments/local.yaml," in project.klaus("init").expect(0).out
    assert not (project.folder / "environments").exists()
    assert "2 passed" in project.pytest("flows/").expect(0).out
