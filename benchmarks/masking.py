"""Masking alone, in this process: is its time linear in the text?"""

import json
import random
import time
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import quote

from benchmarks.measuring import Cost, Figure, Stopwatch, ratio

SECRETS = 100


def linearity(folder: Path, stopwatch: Stopwatch) -> Iterator[Figure]:
    from pytest_klaus.engine.masking import mask_text
    from pytest_klaus.engine.secrets import Secrets

    dice = random.Random(1)
    values = [f"key/{dice.getrandbits(96):x}" for _ in range(SECRETS)]
    secrets = Secrets()
    for value in values:
        secrets.add(value)

    def cost(mebibytes: int) -> Cost:
        """Of JSON text with escapes, and a secret in every kilobyte."""
        items = (
            json.dumps(
                {"link": f"/a?k={quote(dice.choice(values), safe='')}", "text": dice.randbytes(484).hex() + "\n"}
            )
            for _ in range(mebibytes * 1024)
        )
        text = "\n".join(items)
        started = time.perf_counter()
        masked = mask_text(text, secrets)
        seconds = time.perf_counter() - started
        assert masked.count("***") == mebibytes * 1024
        return Cost(seconds, 0)

    small, large = (min(cost(size) for _ in range(stopwatch.rounds)) for size in (1, 10))
    yield ratio(f"masking {SECRETS} secrets in 10 MiB, against 1 MiB", large, small, None)
