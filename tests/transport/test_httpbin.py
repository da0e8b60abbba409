"""Against a server that we did not write."""

FLOW = """
name: httpbin
http: {cookies: true, followRedirects: true}
steps:
  - name: json
    request: {method: POST, url: "{{bin}}/anything", query: {q: "a&b é"}, body: {n: 1, word: 日本}}
    assert: {body: [{path: $, includes: {args: {q: "a&b é"}, json: {n: 1, word: 日本}}}]}
  - name: upload
    request: {method: POST, url: "{{bin}}/post", multipart: {note: é, doc: {file: note.txt}}}
    assert: {body: [{path: $, includes: {form: {note: é}, files: {doc: hello}}}]}
  - name: form
    request: {method: PUT, url: "{{bin}}/put", form: {a: [1, 2]}}
    assert: {body: [{path: $.form.a, equals: ["1", "2"]}]}
  - name: basic
    request:
      method: GET
      url: "{{bin}}/basic-auth/ada/{{env.PASSWORD}}"
      auth: {basic: {username: ada, password: "{{env.PASSWORD}}"}}
    assert: {body: [{path: $.authenticated, equals: true}]}
  - name: bearer
    request: {method: GET, url: "{{bin}}/bearer", auth: {bearer: {token: "{{env.PASSWORD}}"}}}
    assert: {body: [{path: $.token, equals: "{{env.PASSWORD}}"}]}
  - name: cookies
    request: {method: GET, url: "{{bin}}/cookies/set?flavour=mint"}
    assert: {body: [{path: $.cookies, equals: {flavour: mint}}]}
  - name: cookie deleted
    request: {method: GET, url: "{{bin}}/cookies/delete?flavour"}
    assert: {body: [{path: $.cookies, equals: {}}]}
  - {name: redirects, request: {method: GET, url: "{{bin}}/redirect/3"}, assert: {status: 200}}
  - {name: gzip, request: {method: GET, url: "{{bin}}/gzip"}, assert: {body: [{path: $.gzipped, equals: true}]}}
  - {name: deflate, request: {method: GET, url: "{{bin}}/deflate"}, assert: {body: [{path: $.deflated, equals: true}]}}
  - {name: utf8, request: {method: GET, url: "{{bin}}/encoding/utf8"}, assert: {bodyText: {contains: コンニチハ}}}
  - {name: head, request: {method: HEAD, url: "{{bin}}/get"}, assert: {bodyText: {equals: ""}}}
  - {name: teapot, request: {method: GET, url: "{{bin}}/status/418"}, assert: {status: 4xx}}
  - {name: image, request: {method: GET, url: "{{bin}}/image/png"}, assert: {status: 200}}
  - {name: drip, request: {method: GET, url: "{{bin}}/drip?duration=20&numbytes=400&delay=0", timeoutMs: 300}}
"""


def test_a_flow_against_httpbin(project, httpbin):
    project.write("flows/a.yaml", FLOW)
    project.write("flows/note.txt", "hello")
    project.run("--var", f"bin={httpbin}", env={"PASSWORD": "open-sesame"}).expect(3)
    assert [line["status"] for line in project.lines()] == ["passed"] * 14
    assert project.errors()["drip"].startswith("timed out after 300 ms")
    assert project.steps()["upload"]["request"]["body"] == {"note": "é", "doc": {"file": "note.txt", "size": 5}}
    assert "open-sesame" not in str(project.lines())
