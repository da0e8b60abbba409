import json

import pytest


@pytest.fixture(scope="session")
def klaus_vars(klaus_run_id):
    return {"hasRunId": bool(klaus_run_id)}


@pytest.fixture
def admin():
    return {"email": "ada@example.test"}


def pytest_klaus_step(record):
    with open("hook.jsonl", "a", encoding="utf-8") as file:
        print(json.dumps(record), file=file)
