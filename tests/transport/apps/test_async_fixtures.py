"""An async FastAPI app with an async SQLAlchemy engine and a password login, tested from one file."""

import pytest

from tests.support.project import get

APP = """
import asyncio, secrets
from contextlib import asynccontextmanager

from fastapi import Depends, FastAPI, HTTPException
from fastapi.security import OAuth2PasswordBearer, OAuth2PasswordRequestForm
from sqlalchemy import text


def make_app(engine, loop):
    tokens = {}

    async def query(sql, **values):
        # As asyncpg does. SQLite itself would not mind.
        assert asyncio.get_running_loop() is loop, "attached to a different loop"
        async with engine.begin() as connection:
            return [dict(row) for row in (await connection.execute(text(sql), values)).mappings()]

    @asynccontextmanager
    async def lifespan(app):
        await query("select 1")
        yield
        await query("select 1")
        print("APP DOWN")

    app = FastAPI(lifespan=lifespan)
    app.state.query = query

    @app.post("/token")
    async def login(form: OAuth2PasswordRequestForm = Depends()):
        sql = "select id, email from users where email = :email and password = :password"
        if not (rows := await query(sql, email=form.username, password=form.password)):
            raise HTTPException(400, "Incorrect email or password")
        tokens[token := secrets.token_urlsafe()] = rows[0]
        return {"access_token": token, "token_type": "bearer"}

    @app.get("/users/{id}")
    def user(id: str, token: str = Depends(OAuth2PasswordBearer("/token"))):
        if tokens[token]["id"] != id:
            raise HTTPException(403)
        return tokens[token]

    return app
"""

CONFTEST = """
import asyncio, uuid
import pytest, pytest_asyncio
from sqlalchemy import text
from sqlalchemy.ext.asyncio import create_async_engine
from main import make_app

{backend}

@{fixture}(scope="{scope}")
async def engine(tmp_path_factory{argument}):
    engine = create_async_engine(f"sqlite+aiosqlite:///{{tmp_path_factory.mktemp('db')}}/db")
    async with engine.begin() as connection:
        await connection.execute(text("create table users (id, email, password)"))
    yield engine, asyncio.get_running_loop()
    await engine.dispose()
    print("ENGINE DOWN")

@pytest.fixture(scope="{scope}")
def klaus_app(engine):
    return make_app(*engine)

@{fixture}(scope="{scope}")
async def user(klaus_app):
    user = dict(id=str(uuid.uuid4()), email=f"{{uuid.uuid4().hex[:8]}}@example.test", password=f"pw-{{uuid.uuid4()}}")
    await klaus_app.state.query("insert into users values (:id, :email, :password) returning id", **user)
    return user

@pytest.fixture
def rows(klaus_app):
    return lambda: klaus_app.state.query("select email from users")
"""

FLOWS = """
name: reads itself
fixtures: [user]
steps:
  - {name: read, request: {method: GET, url: "{{baseUrl}}/users/{{user.id}}"}, assert: {status: 200}}
  - {name: rows, call: rows, assert: {body: [{path: "$[0].email", equals: "{{user.email}}"}]}}
---
name: reads no other
fixtures: [user]
steps:
  - {name: read, request: {method: GET, url: "{{baseUrl}}/users/7"}, assert: {status: 403}}
"""

BACKEND = "@pytest.fixture(scope='session')\ndef anyio_backend():\n    return 'asyncio'"
ASYNCIO, ANYIO = ["-p", "asyncio"], ["-p", "anyio"]


def shop(project, scope, fixture="pytest.fixture", backend="", argument=""):
    project.write("main.py", APP)
    project.write("conftest.py", CONFTEST.format(scope=scope, fixture=fixture, backend=backend, argument=argument))
    project.write("flows/users.yaml", FLOWS)
    grant = {"grant": "password", "username": "{{user.email}}", "password": "{{user.password}}"}
    project.config(http={"auth": {"oauth2": grant | {"tokenUrl": "{{baseUrl}}/token"}}})


@pytest.mark.parametrize("scope", ["function", "session"])
@pytest.mark.parametrize(
    ("options", "keys"),
    [
        ([*ASYNCIO, *ANYIO], {"fixture": "pytest_asyncio.fixture"}),
        ([*ASYNCIO, "--asyncio-mode=auto", "--klaus-jobs=2"], {}),
        (ANYIO, {"backend": BACKEND, "argument": ", anyio_backend"}),
        (ANYIO, {"backend": BACKEND}),
        (ANYIO, {}),
    ],
)
def test_it_runs_and_replays(project, scope, options, keys):
    shop(project, scope, **keys)
    out = project.pytest(*options, "-s", "-Werror::RuntimeWarning").expect(0).out
    assert "3 steps (3 passed)" in out and "pw-" not in str(project.lines())
    endings = [line.rpartition(" DOWN")[0][-3:] for line in out.splitlines() if " DOWN" in line]
    assert endings == ["APP", "INE"] * (2 if scope == "function" else 1)
    assert "3 steps (3 passed)" in project.pytest(*options, "--klaus-replay=latest").expect(0).out


@pytest.mark.parametrize("order", [("flows", "test_a.py"), ("test_a.py", "flows")])
@pytest.mark.parametrize(
    ("options", "keys", "mark"),
    [
        (ASYNCIO, {"fixture": "pytest_asyncio.fixture"}, "asyncio(loop_scope='session')"),
        (ANYIO, {"backend": BACKEND}, "anyio"),
    ],
)
def test_async_tests_share_the_fixtures(project, order, options, keys, mark):
    shop(project, "session", **keys)
    tests = f"""
        import asyncio, pytest
        pytestmark = pytest.mark.{mark}

        async def test_rows(rows, user):
            assert len(await rows()) == 1

        async def test_flow(klaus, rows, user):
            await asyncio.to_thread(klaus.run, "flows/users.yaml")
            with pytest.raises(pytest.fail.Exception, match="would block the event loop"):
                klaus.run("flows/users.yaml")
        """
    project.write("test_a.py", tests)
    assert "4 passed" in project.pytest(*options, *order).expect(0).out


def test_a_fixture_is_set_up_and_torn_down_in_one_task(project):
    conftest = """
        import anyio, contextvars, pytest
        current = contextvars.ContextVar("current")

        @pytest.fixture
        async def word():
            token = current.set(1)
            async with anyio.create_task_group():
                yield "tea"
            current.reset(token)
            print("TORN DOWN")

        @pytest.fixture
        async def absent():
            pytest.skip("no database")
            yield
        """
    project.write("conftest.py", conftest)
    project.flow("a", get("/echo/{{word}}"), fixtures=["word"])
    project.flow("b", get("/echo"), fixtures=["absent"])
    out = project.pytest("-s").expect(0).out
    assert "TORN DOWN" in out and "1 passed, 1 skipped" in out
