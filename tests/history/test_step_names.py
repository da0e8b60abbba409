"""--step takes the last part of a name such as "CRUD / Get book"."""

from tests.support.stored import line, store


def steps(project, *words):
    return sorted(found["step"] for found in project.klaus("history", *words).expect(0).json)


def test_the_last_part_of_a_name_is_enough(project):
    inner = ["each (pass 1) / read", "each (pass 2) / read"]
    store(project, [line(1, name, body={"id": 7}) for name in ("CRUD / Get book", "Forget book", *inner)])
    for command in ((), ("show",)):
        assert steps(project, *command, "--step", "Get book") == ["CRUD / Get book"]
        assert steps(project, *command, "--step", "read") == inner
    assert project.klaus("history", "show", "--step", "Get book", "--path", "$.id").expect(0).json == 7
    assert project.klaus("history", "export", "--step", "Get book").expect(0).out.count("curl ") == 1
    assert steps(project, "--step", "book") == []
    assert 'has no step "book"' in project.klaus("history", "show", "--step", "book").expect(1).err


def test_an_exact_name_matches_only_itself(project):
    store(project, [line(1, "read"), line(1, "admin / read", "failed")])
    assert steps(project, "--step", "read") == steps(project, "show", "--step", "read") == ["read"]
    assert steps(project, "--step", "read", "--failed") == []


def test_an_ambiguous_name_lists_the_whole_names(project):
    store(project, [line(1, "admin / read"), line(1, "guest / read", flow="other")])
    said = '"read" is ambiguous: it ends the names admin / read, guest / read'
    assert said in project.klaus("history", "show", "--step", "read").expect(1).err
    listing = project.klaus("history", "--step", "read").expect(0)
    assert listing.json == [] and said in listing.err
    assert steps(project, "--step", "read", "--flow", "other") == ["guest / read"]
