"""A real `klaus ui` process, and a client that has shown its token."""

from contextlib import contextmanager

import requests

from tests.support.project import wait_until


class Ui:
    def __init__(self, process):
        self.process = process
        self.url = url = process.stdout.readline().decode().strip()
        self.base = url.partition("/?")[0]
        self.session = requests.Session()
        self.session.trust_env = False
        self.session.get(url, timeout=60)

    def get(self, path, **options):
        return self.session.get(self.base + path, timeout=60, **options)

    def start(self, headers=None, **form):
        return self.session.post(self.base + "/flows/run", form, headers=headers, allow_redirects=False, timeout=60)


def ended(ui, started):
    """The page of a run that `ui.start` has started, once its process is gone."""
    assert started.status_code == 303, started.text
    wait_until(lambda: '/stop"' not in ui.get(started.headers["Location"]).text)
    return ui.get(started.headers["Location"]).text


@contextmanager
def running_ui(project, *arguments, **options):
    with project.start("-m", "pytest_klaus", "ui", "--port=0", "--no-open", *arguments, **options) as process:
        try:
            ui = Ui(process)
            with ui.session:
                yield ui
        finally:
            process.kill()
