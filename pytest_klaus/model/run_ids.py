"""The id that all lines of one run share."""

import uuid

# Never to change: shards that run different releases must still agree on an id.
_NAMESPACE = uuid.UUID("6f1d0c0e-4b7a-4f43-9d0b-6b6c61757321")


def run_id_for(text: str | None) -> str:
    """A new id if there is no text. Text that is no UUID, such as a CI job's number, always gives the same one."""
    text = (text or "").strip()
    if not text:
        return str(uuid.uuid4())
    if text.count("-") == 4:
        try:
            return str(uuid.UUID(text))
        except ValueError:
            pass
    return str(uuid.uuid5(_NAMESPACE, text.encode("utf-8", "backslashreplace").decode()))
