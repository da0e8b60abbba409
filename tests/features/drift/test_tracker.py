"""An issue tracker whose answers are never the same twice: no drift until a change is planted, and then only that."""

import json
import random
import shutil
import uuid
from datetime import UTC, datetime, timedelta

import pytest
from aiohttp import web

from tests.features.drift.conftest import Drifting
from tests.support.serving import serving

FLOW = """
name: tracker
secrets: [token]
steps:
  - name: sign in
    request: {method: POST, url: "{{base}}/login", body: {user: ada}}
    capture: {token: $.token}
  - name: create
    request: {method: POST, url: "{{base}}/issues", body: {title: "{{newUuid}}"}}
    capture: {id: $.id}
  - name: list
    request: {method: GET, url: "{{base}}/issues", headers: {Authorization: "Bearer {{token}}"}}
    capture: {ids: "$.items[*].id"}
  - name: read
    forEach: "{{ids}}"
    request: {method: GET, url: "{{base}}/issues/{{item}}"}
  - name: comments
    request: {method: GET, url: "{{base}}/comments"}
  - name: stats
    request: {method: GET, url: "{{base}}/stats"}
  - name: feed
    request: {method: GET, url: "{{base}}/feed"}
    sse: {}
  - name: socket
    ws: {url: "{{ws}}/socket"}
"""
USERS = ["ada", "bob", "cyd", "dee", "eve"]


class Tracker:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.plants = {}
        self.status = 201
        self.issues = [self.issue(1) | {"due": "2026-03-01"}, self.issue(2)]
        self.issues[1].pop("due", None)

    def uuid(self):
        return str(uuid.UUID(int=self.random.getrandbits(128)))

    def now(self):
        moment = datetime(2026, 1, 1, tzinfo=UTC) + timedelta(seconds=self.random.randrange(10**7))
        return (moment + timedelta(microseconds=self.random.choice([0, 1234]))).isoformat()

    def some(self, items):
        return self.random.sample(items, self.random.randint(0, len(items)))

    def issue(self, number):
        choice = self.random.choice
        issue = {"id": number, "ref": self.uuid(), "title": f"issue {number}", "createdAt": self.now()}
        issue |= {"url": f"https://tracker.test/{number}", "points": choice([1, 2.5]), "labels": self.some(["a", "b"])}
        issue |= {
            "assignee": choice([None, {"id": number, "name": choice(USERS)}]),
            "closedAt": choice([None, self.now()]),
        }
        return issue | choice([{}, {"due": self.now()[:10]}])

    def answer(self, name, body, status=200):
        body = json.loads(json.dumps(body))
        self.plants.get(name, lambda body: None)(body)
        return body if name in ("feed", "socket") else web.json_response(body, status=status)

    async def login(self, request):
        return self.answer("login", {"token": self.uuid(), "expiresAt": self.now()})

    async def create(self, request):
        self.issues.append(self.issue(len(self.issues) + 1))
        return self.answer("create", {key: v for key, v in self.issues[-1].items() if key != "due"}, self.status)

    async def list(self, request):
        items = self.random.sample(self.issues[:2] + self.issues[2:][-3:], min(len(self.issues), 5))
        return self.answer("list", {"items": items, "next": self.random.choice([None, "https://tracker.test/?page=2"])})

    async def read(self, request):
        return self.answer("read", self.issues[int(request.match_info["id"]) - 1])

    async def comments(self, request):
        count = self.random.choice([1, 3] if self.plants else [0, 1, 3])
        return self.answer("comments", [{"authorId": n, "text": "so", "at": self.now()[11:19]} for n in range(count)])

    async def stats(self, request):
        some = (lambda items: items) if self.plants else self.some
        stats = {
            "byId": {str(issue["id"]): {"views": 1} for issue in self.some(self.issues)},
            "byRef": {issue["ref"]: {"views": 1} for issue in some(self.issues[-3:])},
            "byDay": {self.now()[:10]: 3 for _ in range(3)},
            "bySession": {f"ses_{self.random.randbytes(6).hex()}": True for _ in range(3)},
            "byUser": {name: {"open": 1, "closed": 2} for name in self.random.sample(USERS, 3)},
        }
        return self.answer("stats", stats | {"open": 1, "sha256": "ab12", "version": "1.2"})

    async def feed(self, request):
        events = [["opened", {"id": 1, "by": "ada"}], ["closed", {"id": 2, "at": self.now()}]]
        events = self.answer("feed", events) + [["ping", {}]] * self.random.randint(0, 2)
        self.random.shuffle(events)
        text = "".join(f"event: {name}\ndata: {json.dumps(data)}\n\n" for name, data in events)
        return web.Response(text=text, content_type="text/event-stream")

    async def socket(self, request):
        peer = web.WebSocketResponse()
        await peer.prepare(request)
        messages = self.answer("socket", [{"type": "hello", "session": self.uuid()}, {"type": "count", "open": 3}])
        for message in [*self.some(["pong", '{"type":"ping"}']), *map(json.dumps, messages)]:
            await peer.send_str(message)
        await peer.close()
        return peer

    def application(self):
        application = web.Application()
        posts = {"/login": self.login, "/issues": self.create}
        gets = {"/issues": self.list, "/issues/{id}": self.read}
        gets |= {f"/{name}": getattr(self, name) for name in ("comments", "stats", "feed", "socket")}
        application.add_routes([*map(web.post, posts, posts.values()), *map(web.get, gets, gets.values())])
        return application


@pytest.fixture(scope="module", params=[{}, {"history": {"maxBodyBytes": 10}}], ids=["whole", "bodies left out"])
def seasoned(request, tmp_path_factory):
    tracker, flows = Tracker(seed=len(request.param)), Drifting(tmp_path_factory.mktemp("tracker"), None)
    flows.write("flows/tracker.yaml", FLOW), flows.config(**request.param)
    with serving(tracker.application()) as port:
        url = f"http://127.0.0.1:{port}"
        yield tracker, flows.folder, url, [flows.run(base=url) for _ in range(30)]


def test_thirty_runs_report_nothing_but_the_first_null_of_a_member_that_is_null_by_chance(seasoned):
    firsts = ["create: body.assignee: object to null", "create: body.closedAt: string to null"]
    assert [drift for run in seasoned[3] for drift in run] in ([], firsts)


def each(items, **members):
    for item in items:
        item.update(members)


PLANTS = {
    "sign in: body.token: string to number": ("login", lambda body: body.update(token=12345678)),
    "sign in: body.expiresAt: string to number": ("login", lambda body: body.update(expiresAt=1790000000)),
    "create: body.ref: UUID to text": ("create", lambda body: body.update(ref="ISSUE-7")),
    "create: body.createdAt: date-time to date": ("create", lambda body: body.update(createdAt="2026-03-01")),
    "create: body.title: text to empty": ("create", lambda body: body.update(title="")),
    "create: body.labels: array to string": ("create", lambda body: body.update(labels="a,b")),
    "create: body.assignee.name: removed": ("create", lambda body: body.update(assignee={"id": 1})),
    "list: body.items[*].points: removed": ("list", lambda body: [item.pop("points") for item in body["items"]]),
    "list: body.items[*].url: URL to text": ("list", lambda body: each(body["items"], url="/1")),
    "list: body.items[*].due: date to text": ("list", lambda body: each(body["items"], due="1 March")),
    "list: body.items[*].points: number to number or string": ("list", lambda b: b["items"][1].update(points="1")),
    "read: body.id: number to string": ("read", lambda body: body.update(id=str(body["id"]))),
    "read: body.ref: removed": ("read", lambda body: body.pop("ref")),
    "comments: body[*].authorId: number to string": ("comments", lambda body: each(body, authorId="1")),
    "comments: body[*].at: time to text": ("comments", lambda body: each(body, at="noon")),
    "stats: body.byRef.*.views: removed": ("stats", lambda body: [item.clear() for item in body["byRef"].values()]),
    "stats: body.byDay: object to array": ("stats", lambda body: body.update(byDay=[3])),
    "stats: body.sha256: removed": ("stats", lambda body: body.pop("sha256")),
    "feed: events[*].data.by: removed": ("feed", lambda events: events[0][1].pop("by")),
    "feed: events[*].data.id: number to string": ("feed", lambda events: events[1][1].update(id="2")),
    "socket: body[*].open: removed": ("socket", lambda messages: messages[1].pop("open")),
    "socket: body[*].session: text to empty": ("socket", lambda messages: messages[0].update(session="")),
    "create: status: 201 to 200": ("status", None),
}


@pytest.mark.parametrize("expected", PLANTS)
def test_a_planted_change_is_found_once_and_nothing_else(seasoned, tmp_path, expected):
    tracker, folder, url, _ = seasoned
    shutil.copytree(folder, tmp_path, dirs_exist_ok=True)
    tracker.plants, tracker.status = dict([PLANTS[expected]]), 200 if "status" in expected else 201
    flows = Drifting(tmp_path, None)
    assert [flows.run(base=url), flows.run(base=url)] == [[expected], []]
