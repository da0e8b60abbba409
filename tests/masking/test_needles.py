import re

from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_klaus.masking.replacing import mask_text
from pytest_klaus.masking.secrets import Secrets


def knowing(values):
    secrets = Secrets()
    for value in values:
        secrets.add_named(value)
    return secrets


# Of every length that is searched for in its own way. None is in a text of the test below, in any form.
CROWD = [filler * size + chr(0x4E00 + n) for n in range(60) for filler, size in (("z", 1), ("z", 4), ("z", 11))]


@given(st.lists(st.text("ab-", min_size=1, max_size=10), min_size=1, max_size=3), st.data())
@settings(max_examples=150)
def test_a_secret_is_masked_alike_among_few_and_among_many(values, data):
    text = "".join(data.draw(st.lists(st.sampled_from([*values, "a", "b", " ", "YWJh"]), max_size=12)))
    assert mask_text(text, knowing(values + CROWD)) == mask_text(text, knowing(values))


def test_thousands_of_short_secrets_are_all_found():
    pins, codes = [str(number) for number in range(100_003, 999_999, 450)], [str(n) for n in range(100, 400)]
    masked = mask_text(" ".join([*(f"<{pin}>" for pin in pins), *codes, "100004 a100 400"]), knowing(pins + codes))
    assert masked.count("***") == len(pins) + len(codes)
    assert re.findall(r"\w+", masked) == ["100004", "a100", "400"]
