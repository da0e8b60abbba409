"""Transports that call a WSGI or ASGI app in this process, in the place of its server."""
