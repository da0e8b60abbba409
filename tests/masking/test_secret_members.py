import json
from urllib.parse import quote, urlencode

import pytest

from tests.support.project import get

SECRET = "hush/hush+value"
JSON = json.dumps({"data": [{"Tax_Number": SECRET}], "echo": f"is {SECRET}", "status": "kept"})


def reply(body="", **headers):
    return "/reply?" + urlencode({"hex": body.encode().hex()} | headers)


def sends(**request):
    return get("/mirror", request={"method": "POST"} | request)


STEPS = {
    "a response": get(reply(JSON)),
    "an unexpected response": get(reply(JSON), status=401),
    "JSON sent as text": get(reply(JSON, **{"Content-Type": "text/plain"})),
    "JSON that is cut short": get(reply(JSON[:-5])),
    "a form as the response": get(reply(urlencode({"tax_number": SECRET}), **{"Content-Type": "text/plain"})),
    "an object under the name": get(reply(json.dumps({"tax_number": {"value": SECRET}}))),
    "a header's URL": get(reply("{}", Location=f"/home#tax_number={quote(SECRET)}")),
    "a body": sends(body={"tax_number": SECRET}),
    "a form": sends(form={"tax_number": SECRET}),
    "a multipart body": sends(multipart={"tax_number": SECRET}),
    "a query": get("/echo", request={"query": {"tax_number": SECRET}}),
    "an event": get("/events?" + urlencode({"data": JSON}), sse={}),
    "a message": {"name": "ws", "ws": {"url": "{{ws}}/socket", "send": [{"tax_number": SECRET}], "maxMessages": 1}},
    "an expression": get(reply(JSON), check={"that": ["{{ response.body.data[0].Tax_Number | upper == 'x' }}"]}),
}


@pytest.mark.parametrize("step", STEPS.values(), ids=STEPS)
def test_a_listed_member_is_masked_though_nothing_captures_it(flows, step):
    flows.flow("a", step | {"name": "step"})
    flows.run()
    assert "hush" in "".join(flows.stored).lower()
    flows.stored.clear()
    flows.config(mask={"members": ["tax_number"]})
    flows.run()
    assert flows.stored and "hush" not in "".join(flows.stored).lower()


def test_the_records_own_fields_are_no_members(flows):
    flows.config(mask={"members": ["url", "body", "status", "method"]})
    flows.flow("a", get(reply('{"a":"visible"}')))
    flows.run()
    assert (flows.lines()[0]["response"]["body"], flows.lines()[0]["response"]["status"]) == ({"a": "visible"}, 200)


def test_a_failure_does_not_show_what_history_stored_before_the_setting(project):
    project.flow("a", get("/reply?hex={{hex}}", status=200, check={"body": [{"path": "$.ok", "equals": True}]}))

    def run(**body):
        return project.pytest(f"--klaus-var=hex={json.dumps(body).encode().hex()}")

    run(ok=True, tax_number="hush-old").expect(0)
    project.config(mask={"members": ["tax_number"]})
    out = run(ok=False, tax_number="hush-new").expect(1).out
    assert "since it last passed" in out and "hush" not in out
