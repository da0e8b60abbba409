"""A real server that hands out tokens, under flows with no setting. The search is for the real values."""

import json

TOKEN = """
name: token
steps:
  - name: make one
    request:
      method: POST
      url: "{{gitea}}/api/v1/users/ada/tokens"
      headers: {Authorization: "Basic {{ ('ada:' ~ word) | base64 }}"}
      body: {name: "{{newUuid}}", scopes: [all]}
    capture: {pat: $.sha1}
    assert: {status: 201}
"""
ADMIN = """
name: admin
needs: [_token.yaml]
fixtures: [note]
http:
  headers: {Authorization: "token {{pat}}"}
steps:
  - name: another token, never used
    request:
      method: POST
      url: "{{gitea}}/api/v1/users/ada/tokens"
      headers: {Authorization: "Basic {{ ('ada:' ~ word) | base64 }}"}
      body: {name: "{{newUuid}}", scopes: [all]}
    assert: {that: ["{{ note(response.body.sha1) and note(pat) }}"]}
  - name: an OAuth application
    request:
      method: POST
      url: "{{gitea}}/api/v1/user/applications/oauth2"
      body: {name: app, redirect_uris: ["http://127.0.0.1/back"], confidential_client: true}
    assert: {that: ["{{ note(response.body.client_secret) }}"]}
  - name: a runner's token
    request: {method: POST, url: "{{gitea}}/api/v1/admin/actions/runners/registration-token"}
    assert: {that: ["{{ note(response.body.token) }}"]}
  - name: a repository
    request: {method: POST, url: "{{gitea}}/api/v1/user/repos", body: {name: tea, auto_init: true}}
  - name: its commits
    request: {method: GET, url: "{{gitea}}/api/v1/repos/ada/tea/commits?token={{pat}}"}
    assert: {status: 418}
"""
BROWSER = """
name: browser
fixtures: [note]
http: {cookies: true}
steps:
  - name: the form
    request: {method: GET, url: "{{gitea}}/user/login"}
    capture: {field: {regex: 'name="_csrf" value="([^"]+)"'}}
  - name: sign in
    request:
      method: POST
      url: "{{gitea}}/user/login"
      form: {_csrf: "{{field}}", user_name: ada, password: "{{word}}", remember: "on"}
    capture: {one: {cookie: i_like_gitea}, two: {cookie: gitea_incredible}}
    assert: {status: 303, that: ["{{ note(one) and note(two) and note(field) }}"]}
  - name: the settings
    request: {method: GET, url: "{{gitea}}/user/settings"}
    assert: {status: 418}
"""
CONFTEST = """
import os, pytest

@pytest.fixture
def note():
    def write(value):
        with open(os.environ["NOTES"], "a", encoding="utf-8") as file:
            return print(value, file=file) is None
    return write
"""


def test_no_token_is_left_and_commits_stay_readable(project, gitea, tmp_path_factory):
    url, password = gitea
    notes = tmp_path_factory.mktemp("notes") / "values.txt"
    for name, text in {"flows/_token.yaml": TOKEN, "flows/admin.yaml": ADMIN, "flows/browser.yaml": BROWSER}.items():
        project.write(name, text)
    project.write("conftest.py", CONFTEST)
    options = [f"--klaus-var=gitea={url}", f"--klaus-var=word={password}", "--klaus-show", "--klaus-record=recordings"]
    options += ["--klaus-report=html,junit,tap,github", "--junitxml=pytest.xml", "-vv"]
    emitted = [project.pytest(*options, env={"NOTES": str(notes)}).expect(1).text]
    emitted += [project.klaus("history", "export", "--format", kind).expect(0).out for kind in ("curl", "har", "html")]
    emitted += [path.read_text("utf-8", "replace") for path in project.folder.rglob("*") if path.is_file()]
    values = [*notes.read_text(encoding="utf-8").split(), password]
    assert len(values) == 8 and min(map(len, values)) >= 16
    assert [value for value in values if value in "\n".join(emitted)] == []
    (commit,) = project.steps()["its commits"]["response"]["body"]
    assert len(commit["sha"]) == 40 and "***" not in json.dumps(commit)
