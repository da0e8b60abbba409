"""One file for each client. None imports its client: `watch` is given the module once the project has.

Leans on Django's `FakePayload` and `_body_file`, on Werkzeug having read a body's first chunk, and on Starlette's
`scope["route"]`, to see a request's body and route without changing what the test gets.
"""
