"""The body of a stored exchange, whatever its kind."""

from typing import Any

from pytest_klaus.masking.masked_values import parsed_item
from pytest_klaus.model.records import RecordedResponse, StepRecord


def stored_body(record: StepRecord) -> Any:
    """As a capture sees it: for a stream, the list of its messages or its events' data. ABSENT if history lacks it."""
    if (stream := record.stream) is not None:
        return [*map(parsed_item, stream)]
    response = record.response or RecordedResponse()
    return response.body if response.text is None else response.text
