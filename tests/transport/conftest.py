import threading

import pytest
from werkzeug.serving import make_server


@pytest.fixture(scope="module")
def httpbin():
    from httpbin import app

    server = make_server("127.0.0.1", 0, app, threaded=True)
    threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
    yield f"http://127.0.0.1:{server.port}"
    server.shutdown()
    server.server_close()
