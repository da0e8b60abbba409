import json


def test_the_table_of_steps_masks_a_line_that_was_stored_unmasked(project):
    head = {"v": 1, "runId": "r", "flow": "a", "step": "b", "startedAt": "2026-01-01T01:00:00.000Z", "status": "passed"}
    secret = {"request": {"method": "POST", "url": "http://x/", "body": {"password": "my-Horse9-battery"}}}
    project.write(".klaus/history/2026-01-01.jsonl", json.dumps(head | secret) + "\n")
    out = project.klaus("history", "--fields", "step,request", "--text").expect(0).out
    assert '"password":"***"' in out and "Horse9" not in out
