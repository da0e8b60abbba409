"""What is recorded only so that a run can be read later: the order of messages, a row's values, attempts."""

from tests.support.project import get


def test_a_script_reads_in_the_order_in_which_it_happened(project):
    script = [{"expect": {"equals": "hi"}}, {"send": "one"}, {"send": "two"}, {"expect": {"equals": "two"}}]
    ws = {"url": "{{ws}}/socket?say=hi", "script": [*script, {"send": "three"}, {"expect": {"equals": "three"}}]}
    project.flow("a", {"name": "talk", "ws": ws, "assert": {"messageCount": {"min": 4}}})
    project.pytest().expect(0)
    assert project.steps()["talk"]["sentAfter"] == [1, 1, 3]
    shown = project.klaus("history", "show", "--step", "talk", "--text").expect(0).out
    assert [line.split()[1] for line in shown.splitlines() if line.lstrip().startswith("ok ")] == [
        *["expect:"] * 3,
        "message",
    ]


def test_a_step_that_got_no_answer_shows_its_attempts(project):
    project.flow("a", get("/hold", request={"timeoutMs": 30}, retry={"count": 2, "intervalMs": 1}))
    project.pytest().expect(1)
    assert "after 3 attempts" in project.klaus("history", "show", "--errors", "--text").out


def test_the_run_log_has_each_rows_values_without_its_secrets(project):
    row = {"tea": "assam", "pin": "8812-7", "password": "unsent-one", "essay": "x" * 2000, "link": "/?token=abcdefgh"}
    project.flow("a", get("/echo/{{tea}}"), data=[row], secrets=["pin"])
    project.flow("b", get("/echo"))
    project.pytest().expect(0)
    assert [line.get("row") for line in project.lines("runs") if line["kind"] == "flow"] == [
        row | {"pin": "***", "password": "***", "essay": "(2,002 bytes)", "link": "/?token=***"},
        None,
    ]
