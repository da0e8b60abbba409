"""Shards and retried jobs under one run id."""

import pytest

from tests.support.project import failing, get, wait_until

SECOND_TIME = get("/count", "flaky", check={"body": [{"path": "$.count", "gt": 1}]})


@pytest.fixture(autouse=True)
def one_run(project):
    project.env["KLAUS_RUN_ID"] = "pipeline-7"


def the_run(project):
    (run,) = project.klaus("history", "runs").expect(0).json
    return run


def counts(run):
    return [run[key] for key in ("status", "flows", "passed", "failed")]


def test_the_last_try_decides_and_the_earlier_one_stays_visible(project):
    project.flow("_login", get("/echo", "login"))
    project.flow("a", SECOND_TIME, needs=["_login.yaml"])
    project.pytest().expect(1), project.pytest("-p", "xdist", "-n1").expect(0)
    assert counts(the_run(project)) == ["passed", 2, 2, 0]
    text = project.klaus("history", "show", "--text").out
    assert [line for line in text.splitlines() if line.startswith("a ")] == [
        "a  flows/a.yaml, try 1 of 2",
        "a  flows/a.yaml, try 2 of 2",
    ]
    assert [line["status"] for line in project.klaus("history", "show", "--flow=a").json] == ["failed", "passed"]
    (stats,) = project.klaus("history", "stats", "--flow=a").json
    assert (stats["passed"], stats["failed"]) == (1, 1)


def test_a_retry_that_fails_makes_the_run_red(project):
    project.flow("a", get("/count", check={"body": [{"path": "$.count", "equals": 1}]}))
    project.pytest().expect(0), project.pytest().expect(1)
    assert counts(the_run(project)) == ["failed", 1, 0, 1]


@pytest.mark.parametrize(
    "first, second",
    [
        ("--klaus-var=user=ada", "--klaus-var=user=bob"),
        ("--klaus-env=one", "--klaus-env=two"),
        ("--klaus-data=one.csv", "--klaus-data=two.csv"),
    ],
)
def test_other_inputs_are_no_other_try(project, first, second):
    for name in ("one", "two"):
        project.yaml(f"environments/{name}.yaml", {})
        project.write(f"{name}.csv", f"user\n{name}\n")
    project.flow("a", SECOND_TIME)
    project.pytest(first).expect(1), project.pytest(second).expect(0)
    assert counts(the_run(project)) == ["failed", 2, 1, 1]


def test_workers_that_each_run_a_test_all_count(project):
    project.flow("a", SECOND_TIME)
    project.pytest("-p", "xdist", "--dist=each", "--tx=2*popen").expect(1)
    assert counts(the_run(project)) == ["failed", 2, 1, 1]


def test_a_killed_job_is_forgiven_once_all_its_flows_are_tried_again(project):
    project.flow("a", get("/echo", "first"))
    project.flow("b", get("/echo", "done"), get("/hold"))
    with project.start("-m", "pytest") as process:
        wait_until(lambda: "/hold" in project.api.paths)
        process.kill()
    project.api.released = True
    project.pytest("flows/b.yaml").expect(0)
    assert the_run(project)["status"] == "incomplete"
    project.pytest().expect(0)
    assert (counts(the_run(project)), the_run(project)["problems"]) == (["passed", 2, 3, 0], [])


def test_a_flow_that_did_not_load_counts_until_a_later_job_loads_it(project):
    project.flow("a", get("/echo"))
    project.flow("b", get("/echo"), env="late")
    project.pytest("flows/b.yaml").expect(2), project.pytest("flows/a.yaml").expect(0)
    assert (the_run(project)["status"], the_run(project)["problems"][0]["file"]) == ("error", "flows/b.yaml")
    project.yaml("environments/late.yaml", {})
    project.pytest("flows/b.yaml").expect(0)
    assert counts(the_run(project)) == ["passed", 2, 2, 0]


def test_merged_shards_keep_their_problems(project):
    project.write("conftest.py", "import pytest\n@pytest.fixture\ndef db():\n    raise OSError('no database')\n")
    project.flow("one/a", get("/echo"))
    project.flow("two/b", get("/echo"), fixtures=["db"])
    project.flow("three/c", failing())
    for shard in ("one", "two", "three"):
        project.pytest(f"flows/{shard}")
        (project.folder / ".klaus").rename(project.folder / shard)
    for _ in range(2):
        project.klaus("history", "merge", "one", "two", "three").expect(0)
    run = the_run(project)
    assert counts(run) == ["error", 3, 1, 1]
    assert run["problems"] == [
        {"file": "flows/two/b.yaml", "flow": "two/b", "message": "its setup failed: OSError: no database"}
    ]
