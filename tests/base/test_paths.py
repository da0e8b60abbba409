import random

from pytest_klaus.base.paths import below, joined, key_of, path_to, steps_of

KEYS = [0, 12, "id", "x-y", "a.b", "a[0]", 'say "hi"', "it's", "7", "größe", "नाम", "a: b", "*", "\\", "]"]


def test_a_printed_path_splits_into_the_keys_that_made_it():
    chance = random.Random(1)
    for _ in range(500):
        keys = chance.choices(KEYS, k=chance.randrange(5))
        steps = steps_of(path := path_to("body", keys))
        assert [*map(key_of, steps)] == ["body", *keys] and joined(steps) == path


def test_a_step_of_a_jsonpath_that_may_select_several_has_no_key():
    steps = steps_of(below("body", "$..a[*]['b'][?@.c == ']'].*[1:2]"))
    assert [*map(key_of, steps)] == ["body", None, "a", None, "b", None, None, None]
