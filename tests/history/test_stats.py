import random
from datetime import timedelta

from tests.support.stored import START, line, store

STATUS = {"p": "passed", "f": "failed", "e": "error", "s": "skipped"}


def by_step(project, *options):
    return {found["step"]: found for found in project.klaus("history", "stats", *options).expect(0).json}


def test_counts_and_percentiles(project):
    store(project, [line(n, durationMs=n, attempts=n % 10) for n in range(1, 101)])
    store(project, [line(101, status="error", durationMs=30_000), line(102, status="skipped"), line(103, env="live")])
    plain, live = project.klaus("history", "stats").expect(0).json
    counts = {"passed": 100, "failed": 0, "error": 1, "skipped": 1, "retried": 80}
    assert plain == {
        "flow": "orders",
        "step": "read",
        **counts,
        "p50Ms": 50,
        "p95Ms": 95,
        "flaky": False,
        "slower": False,
    }
    assert (live["env"], live["passed"]) == ("live", 1)


def test_flaky_is_three_switches_in_the_last_twenty(project):
    flaky = ["pfpf", "epep", "fpfp" + "p" * 16, "f" * 200 + "pfp"]
    steady = ["pfp", "pspsps", "pfef", "fpfp" + "p" * 17]
    lines = [
        line(n, story, STATUS[letter], at=START + timedelta(hours=n))
        for story in flaky + steady
        for n, letter in enumerate(story)
    ]
    lines += [line(n, "rows", ("passed", "failed")[n % 2], iteration=n % 2 + 1) for n in range(20)]
    random.Random(1).shuffle(lines)
    store(project, lines)
    assert set(by_step(project, "--flaky")) == set(flaky)


def test_slower_is_half_again_and_twenty_milliseconds(project):
    stories = {
        "slower": [40] * 5 + [60] * 5,
        "slower after a long past": [500] * 200 + [40] * 20 + [60] * 5,
        "too little": [100] * 5 + [149] * 5,
        "too quick to matter": [5] * 5 + [24] * 5,
        "too few": [40] * 4 + [600] * 5,
        "two outliers": [40] * 8 + [600] * 2,
    }
    store(project, [line(n, name, durationMs=ms) for name, story in stories.items() for n, ms in enumerate(story)])
    store(project, [line(n, "slower", "failed", durationMs=1) for n in range(20, 200)])
    assert set(by_step(project, "--slower")) == {"slower", "slower after a long past"}
    assert project.klaus("history", "stats", "--text").out.count("  slower\n") == 2


def test_the_trend_shows_every_execution_that_makes_a_step_flaky(project):
    store(project, [line(n, status=STATUS[letter]) for n, letter in enumerate("ffpfp" + "p" * 16)])
    _, _, row, _, note = project.klaus("history", "stats", "--text").out.splitlines()
    assert row.endswith(f"  x█x{'█' * 17}  flaky")
    assert note == "flaky: switched between passing and not (x) 3 or more times in its last 20 executions"


def test_a_flaky_row_is_named_since_its_failures_may_be_older_than_the_trend(project):
    store(project, [line(n, status=STATUS[letter], iteration=2) for n, letter in enumerate("pfpf")])
    store(project, [line(n, iteration=1) for n in range(30)])
    assert project.klaus("history", "stats", "--text").out.endswith("  orders > read is flaky in row 2\n")
