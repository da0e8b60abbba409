"""A secret in a URL is cut up or re-encoded when the URL is sent. The pieces must be masked too."""

from urllib.parse import unquote

from pytest_klaus.base.urls import URL, as_sent, quote_target, sent_spans
from pytest_klaus.masking.encodings import MIN_LENGTH
from pytest_klaus.masking.secrets import Secrets
from pytest_klaus.transport.address import Address


def learn_userinfo(address: Address, secrets: Secrets) -> None:
    """Makes secrets of the forms that a secret `user:password@` takes: the Basic header, and its decoded parts."""
    if address.authorization is None:
        return
    start = address.url.index(address.userinfo + "@", address.url.index("://") + len("://"))
    end = start + len(address.userinfo)
    username, _, password = address.userinfo.partition(":")
    # Without a password, the name is the credential.
    password_start = start + len(username) + len(":") if password else start
    for first, last in secrets.spans(address.url):
        if first < end and last > start:
            secrets.add(address.authorization.removeprefix("Basic "))
            for piece_start in (start, password_start):
                piece = address.url[max(first, piece_start) : min(last, end)].removesuffix("" if password else ":")
                secrets.add(piece)
                secrets.add(unquote(piece))


def url_to_record(url: str, secrets: Secrets) -> str:
    """`url` as it was sent. If that cuts a secret, as a `..` or a `#` can, it stays as typed, to be masked whole."""
    sent = as_sent(url)
    if sent == url or (parts := URL.match(url)) is None:
        return url
    is_cut = False
    for start, end in secrets.spans(url):
        left = "".join(
            url[max(start, first) : min(end, last)] for first, last in [(0, parts.end(2)), *sent_spans(parts)]
        )
        is_cut |= 0 < len(left) < end - start
        if len(left) >= MIN_LENGTH:
            secrets.add(left)
            secrets.add(quote_target(left))
    return url if is_cut else sent
