"""curl's command line: which options there are, and which take a value."""

from collections.abc import Iterator

_SHORT_OPTIONS = """
    A=user-agent b=cookie c=cookie-jar C=continue-at d=data D=dump-header e=referer E=cert f=fail F=form G=get
    g=globoff H=header I=head i=include k=insecure K=config L=location m=max-time n=netrc N=no-buffer o=output
    O=remote-name J=remote-header-name q=disable r=range R=remote-time s=silent S=show-error T=upload-file u=user
    U=proxy-user v=verbose w=write-out x=proxy X=request y=speed-time Y=speed-limit z=time-cond Z=parallel 0=http1.0
    1=tlsv1 4=ipv4 6=ipv6 #=progress-bar :=next j=junk-session-cookies p=proxytunnel
"""
# These affect only curl's output, connection or retries, so they are dropped without being listed.
_IGNORED_WITH_VALUE = """
    output output-dir dump-header write-out stderr trace trace-ascii trace-config libcurl connect-timeout limit-rate
    speed-time speed-limit keepalive-time max-filesize retry-delay retry-max-time expect100-timeout parallel-max rate
    etag-save create-file-mode proto proto-redir
"""
_IGNORED_FLAGS = """
    silent show-error verbose include show-headers progress-bar progress-meter buffer remote-name remote-name-all
    remote-header-name remote-time create-dirs compressed disable ipv4 ipv6 http1.0 http1.1 http2 http3 tlsv1 tlsv1.2
    tlsv1.3 keepalive tcp-nodelay trace-time styled-output fail-early parallel basic retry-connrefused
    retry-all-errors ssl-no-revoke junk-session-cookies raw
"""
_OTHERS_WITH_VALUE = """
    url request header user-agent referer range cookie cookie-jar user oauth2-bearer data data-ascii data-binary
    data-raw data-urlencode json url-query form form-string upload-file max-time max-redirs retry config cert
    cert-type key key-type pass cacert capath crlfile ciphers curves tls-max tls13-ciphers pinnedpubkey proxy
    proxy-user proxy-header proxy-cacert proxy-capath proxy-cert proxy-key proxy-pass preproxy noproxy socks4 socks4a
    socks5 socks5-hostname resolve connect-to interface local-port dns-servers doh-url unix-socket
    abstract-unix-socket aws-sigv4 netrc-file continue-at time-cond etag-compare request-target proto-default alt-svc
    hsts delegation service-name login-options tlsuser tlspassword variable expand-url expand-data expand-header
"""
_OTHER_FLAGS = """
    get head location location-trusted fail fail-with-body globoff digest insecure next path-as-is netrc ntlm
    negotiate anyauth post301 post302 post303 proxytunnel
"""
_LONG_NAMES = dict(pair.split("=") for pair in _SHORT_OPTIONS.split())
IGNORED = frozenset((_IGNORED_WITH_VALUE + _IGNORED_FLAGS).split())
_WITH_VALUE = frozenset((_IGNORED_WITH_VALUE + _OTHERS_WITH_VALUE).split())
_ALL = IGNORED | _WITH_VALUE | frozenset(_OTHER_FLAGS.split())


def options(words: list[str]) -> Iterator[tuple[str, str | None]]:
    """Each option's long name and its value. A URL has the name `url`. The value is None where it is missing."""
    rest = iter(words)
    for word in rest:
        if word == "--":
            yield from (("url", url) for url in rest)
        elif word.startswith("--"):
            name, equals, value = word[2:].partition("=")
            name = _completed(name)
            yield name, value if equals or name not in _WITH_VALUE else next(rest, None)
        elif word.startswith("-") and word != "-":
            for position, letter in enumerate(word[1:], 2):
                if (name := _LONG_NAMES.get(letter, letter)) in _WITH_VALUE:
                    yield name, word[position:] or next(rest, None)
                    break
                yield name, ""
        else:
            yield "url", word


def _completed(name: str) -> str:
    """curl accepts any unambiguous prefix of an option's name."""
    longer = [known for known in _ALL if known.startswith(name)]
    return longer[0] if len(longer) == 1 else name
