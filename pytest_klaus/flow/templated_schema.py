"""An inline `bodySchema` that holds templates, and so is compiled when its step runs."""

from functools import lru_cache
from typing import TYPE_CHECKING, Any

from pytest_klaus.base.errors import DefinitionError, Place, StepError
from pytest_klaus.base.values import compact, parse_json
from pytest_klaus.language.schema_templates import SchemaFiller, filled, without_templates

if TYPE_CHECKING:
    from pytest_klaus.flow.schemas import BodySchema, SchemaLoader


class TemplatedSchema:
    def __init__(self, written: dict[str, Any], place: Place, loader: "SchemaLoader") -> None:
        """Raises DefinitionError for mistakes that do not depend on the variables."""
        loader.load(without_templates(written), place)
        self._written = written
        # Retries and data rows often give the same filled schema.
        self._compiled = lru_cache(maxsize=8)(lambda text: loader.load(parse_json(text), place))

    def fill(self, variables: SchemaFiller) -> "BodySchema":
        try:
            return self._compiled(compact(filled(self._written, variables)))
        except DefinitionError as error:
            raise StepError(f"bodySchema, with its templates filled: {error.problems[0].message}") from None
