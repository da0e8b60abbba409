"""A real `klaus ui` process, and a client that has shown its token."""

from contextlib import contextmanager

import requests


class Ui:
    def __init__(self, url):
        self.url = url
        self.base = url.partition("/?")[0]
        self.session = requests.Session()
        self.session.trust_env = False
        self.session.get(url, timeout=60)

    def get(self, path, **options):
        return self.session.get(self.base + path, timeout=60, **options)

    def start(self, headers=None, **form):
        return self.session.post(self.base + "/flows/run", form, headers=headers, allow_redirects=False, timeout=60)


@contextmanager
def running_ui(project, *arguments):
    with project.start("-m", "pytest_klaus", "ui", "--port=0", "--no-open", *arguments) as process:
        try:
            ui = Ui(process.stdout.readline().decode().strip())
            with ui.session:
                yield ui
        finally:
            process.kill()
