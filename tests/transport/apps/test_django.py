"""Django under pytest-django. The database is a file, since SQLite ignores the closing of one in memory."""

import pytest

from tests.transport.apps.projects import ask

SETTINGS = """
SECRET_KEY = "for tests"
ROOT_URLCONF = "urls"
INSTALLED_APPS = ["django.contrib.contenttypes", "django.contrib.auth"]
DATABASES = {"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": "db", "TEST": {"NAME": "test-db"}}}
"""
URLS = """
from django.contrib.auth.models import Group
from django.http import JsonResponse, StreamingHttpResponse
from django.urls import path


def add(request):
    Group.objects.create(name=request.GET["name"])
    return JsonResponse([group.name for group in Group.objects.order_by("id")], safe=False)


def stream(request):
    return StreamingHttpResponse(group.name for group in Group.objects.order_by("id").iterator())


urlpatterns = [path("add", add), path("stream", stream)]
"""
CONFTEST = """
import pytest
from django.core.{kind} import get_{kind}_application


@pytest.fixture
def klaus_app({database}):
    from django.contrib.auth.models import Group

    Group.objects.create(name="seed")
    return get_{kind}_application()
"""


def add(name, expected):
    return ask(f"/add?name={name}", check={"body": [{"path": "$", "equals": expected}]})


@pytest.mark.parametrize(("kind", "database"), [("wsgi", "db"), ("asgi", "transactional_db")])
def test_each_flow_starts_from_the_fixtures_rows_and_an_exception_is_shown(project, kind, database):
    project.write("settings.py", SETTINGS), project.write("urls.py", URLS)
    project.write("conftest.py", CONFTEST.format(kind=kind, database=database))
    project.flow("_login", add("login", ["seed", "login"]))
    for name in "ab":
        read = ask("/stream", check={"bodyText": {"equals": f"seedlogin{name}"}})
        project.flow(name, add(name, ["seed", "login", name]), read, needs=["_login.yaml"])
    project.flow("again", ask("/add?name=seed", "twice"))
    result = project.pytest("-p", "django", "--ds=settings", "--klaus-jobs=2")
    assert "5 flows (4 passed, 1 failed)" in result.out and not result.err, result.text
    last = project.steps()["twice"]["traceback"].split("\n\n")[-1].split("\n")
    assert last[1].startswith('  File "urls.py"') and last[3].endswith("frames in django")
    assert last[-1].startswith("django.db.utils.IntegrityError: UNIQUE constraint failed")
