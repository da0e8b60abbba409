"""Checks a response against what its operation documents for its status: headers, content type and body."""

from collections.abc import Iterable
from fnmatch import fnmatchcase
from functools import cached_property
from itertools import chain
from typing import TYPE_CHECKING, NamedTuple

from pytest_klaus.base.values import ABSENT
from pytest_klaus.features.openapi.document import Document, Violation
from pytest_klaus.features.openapi.elements import Element
from pytest_klaus.model.exchange import Response

if TYPE_CHECKING:
    from pytest_klaus.features.openapi.bodies import BodySchemas

_WITHOUT_A_BODY = (204, 205, 304)


class CheckedResponse(NamedTuple):
    violations: Iterable[Violation]
    # Whether the body was validated against a schema.
    has_checked_body: bool = False


class ResponseChecker:
    def __init__(self, document: Document) -> None:
        self._document = document

    @cached_property
    def _schemas(self) -> "BodySchemas":
        from pytest_klaus.features.openapi.bodies import BodySchemas

        return BodySchemas(self._document)

    def check(self, documented: Element, response: Response, *, was_followed: bool) -> CheckedResponse:
        """Raises DefinitionError for an invalid schema, and StepError for a body that cannot be judged."""
        violations = [
            Violation(f"the required header {header.key} is missing", header.key)
            for header in documented["headers"]
            if header.followed()["required"].value is True
            and str(header.key).lower() not in (*response.headers, "content-type")
        ]
        content, content_type = documented["content"], response.headers.get("content-type")
        if not content.value or was_followed or response.status in _WITHOUT_A_BODY or response.status < 200:
            return CheckedResponse(violations)
        if response.method == "HEAD" and content_type is None:
            return CheckedResponse(violations)
        if (media := _media_for(content, content_type or "")) is None:
            found = f"the content type is {content_type}" if content_type else "there is no content type"
            words = f"{found}; documented: {', '.join(content.value)}"
            return CheckedResponse([*violations, Violation(words, list(content.value), content_type or ABSENT)])
        if response.method == "HEAD" or response.content is None:
            return CheckedResponse(violations)
        of_body = self._check_body(media.child("schema"), response)
        return of_body._replace(violations=chain(violations, of_body.violations))

    def _check_body(self, schema: Element, response: Response) -> CheckedResponse:
        described = schema.followed()
        is_text = described["type"].value == "string"
        if described["format"].value == "binary" or (is_text and described.has("contentMediaType")):
            return CheckedResponse([])
        if response.claims_json and response.json is ABSENT:
            return CheckedResponse([Violation(response.why_not_json)])
        if schema.value in (None, True, {}):
            return CheckedResponse([])
        if response.claims_json:
            return CheckedResponse(self._schemas.violations(schema, response.json), has_checked_body=True)
        if is_text and response.media_type.startswith("text/"):
            return CheckedResponse(self._schemas.violations(schema, response.text), has_checked_body=True)
        return CheckedResponse([])


def _media_for(content: Element, content_type: str) -> Element | None:
    """The closest entry: an exact media type beats a wildcard, and then matching parameters decide."""
    media_type, parameters = _split(content_type)

    def closeness(media: Element) -> tuple[int, bool, int]:
        own_type, own_parameters = _split(str(media.key))
        fixed = len(own_type.replace("*", "")) + (own_type == media_type)
        return fixed, own_parameters <= parameters, len(own_parameters & parameters)

    fitting = (media for media in content if fnmatchcase(media_type or "/", _split(str(media.key))[0]))
    best = max(fitting, key=closeness, default=None)
    return best and best.followed()


def _split(content_type: str) -> tuple[str, set[str]]:
    media_type, *parameters = content_type.lower().replace(" ", "").replace('"', "").split(";")
    return media_type.partition(",")[0], set(parameters)
