"""Masking alone, in this process: is its time linear in the text?"""

import json
import random
import time
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import quote

from benchmarks.measuring import Cost, Figure, Stopwatch, medians, ratio

SECRETS = 100


def linearity(folder: Path, stopwatch: Stopwatch) -> Iterator[Figure]:
    from pytest_klaus.masking.replacing import mask_text
    from pytest_klaus.masking.secrets import Secrets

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

    small, large = medians((cost(1), cost(10)) for _ in range(stopwatch.rounds))
    yield ratio(f"masking {SECRETS} secrets in 10 MiB, against 1 MiB", large, small, None)


def detection(folder: Path, stopwatch: Stopwatch) -> Iterator[Figure]:
    from pytest_klaus.masking.masker import Masker

    def cost(text: str) -> Cost:
        started = time.perf_counter()
        masked = Masker().text(f'{text} "password": "hunter-22')
        seconds = time.perf_counter() - started
        assert masked.endswith("***")
        return Cost(seconds, 0)

    pieces = {
        "broken JSON": '{"id": 7,, "link": "/a?page=2&code=ok", "tags": ["new" "sale"], "token": "abc"\n',
        "JSON that nests without end": '{"token": [',
    }
    for name, piece in pieces.items():
        texts = [piece * (size * 2**20 // len(piece)) + "}" for size in (1, 10)]
        small, large = medians(tuple(map(cost, texts)) for _ in range(stopwatch.rounds))
        yield ratio(f"finding credentials in 10 MiB of {name}, against 1 MiB", large, small, 12)


def many_secrets(folder: Path, stopwatch: Stopwatch) -> Iterator[Figure]:
    from pytest_klaus.masking.replacing import mask_text
    from pytest_klaus.masking.secrets import Secrets

    dice = random.Random(1)
    pins = [str(pin) for pin in dice.sample(range(10**5, 10**6), 20_000)]
    items = [{"id": dice.randrange(10**4), "name": f"item {number}", "price": 4.5} for number in range(25)]
    text = json.dumps({"pin": pins[0], "items": items})

    def knowing(count: int) -> Secrets:
        secrets = Secrets()
        for pin in pins[:count]:
            secrets.add(pin)
        return secrets

    def cost(secrets: Secrets) -> Cost:
        started = time.perf_counter()
        masked = [mask_text(text, secrets) for _ in range(1000)]
        seconds = time.perf_counter() - started
        assert masked[-1].count("***") == 1
        return Cost(seconds, 0)

    contenders = knowing(200), knowing(len(pins))
    rounds = [[cost(secrets) for secrets in contenders] for _ in range(3 * stopwatch.rounds)]
    few, many = medians(rounds)
    yield ratio(f"masking with {len(pins):,} six-digit secrets, against 200", many, few, 1.5)
