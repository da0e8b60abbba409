from tests.support.project import get


def test_a_flows_vars_are_evaluated_once_in_order_and_keep_their_types(flows):
    variables = {"id": "{{newUuid}}", "n": 2, "both": {"id": "{{id}}", "n": "{{n}}", "text": "n{{n}}"}}
    send = {"method": "POST", "body": "{{both | typed}}"}
    flows.flow("a", get("/mirror?{{id}}", request=send), vars=variables)
    flows.run()
    (line,) = flows.lines()
    assert line["request"]["body"] == {"id": line["request"]["url"][-36:], "n": 2, "text": "n2"}


def test_they_beat_the_environment_and_nothing_else(flows):
    flows.yaml("environments/local.yaml", dict.fromkeys("abcde", "env"))
    variables = dict.fromkeys("bcd", "vars") | {"b": "{{env.NOT_SET}}", "e": "{{e}}+"}
    flows.flow("a", get("/echo/{{a}}/{{b}}/{{c}}/{{d}}/{{e}}"), vars=variables, env="local")
    assert flows.run(variables={"b": "option"}, fixtures={"c": "fixture"}) == {"a": "passed"}
    assert flows.api.paths == ["/echo/env/option/fixture/vars/env+"]


def test_a_steps_vars_are_new_in_each_pass_beat_captures_and_stay_in_the_step(flows):
    own = get("/echo/{{n}}/{{id}}/{{id}}", "own", forEach=[7, 8], vars={"n": "{{item}}", "id": "{{newUuid}}"})
    flows.flow("a", get("/count", capture={"n": "$.count"}), own, get("/echo/{{n}}"), get("/echo/{{id}}", "outside"))
    flows.run()
    first, second = (path.split("/")[2:] for path in flows.api.paths[1:3])
    assert (first[0], second[0], first[1] == first[2], first[1] == second[1]) == ("7", "8", True, False)
    assert (flows.api.paths[3], flows.errors()["outside"][:21]) == ("/echo/1", 'unknown variable "id"')


def test_vars_that_cannot_be_set_are_an_error_and_nothing_is_sent(project):
    project.flow("a", get("/echo"), get("/echo/tidy", always=True), vars={"a": "{{unknown}}"})
    project.flow("b", get("/count"))
    (problem,) = project.run().expect(3).json["problems"]
    assert problem["message"].startswith('flows/a.yaml:2: cannot set the variable "a": unknown variable "unknown"')
    assert project.api.paths == ["/count"]


def test_a_variable_that_is_declared_secret_is_masked_whatever_sets_it(flows):
    step = get("/echo/{{a}}/{{b}}/{{c}}", forEach=["from-a-loop"], vars={"b": "from-a-step"}, **{"as": "c"})
    flows.flow("a", step, vars={"a": "from-the-flow"}, secrets=["a", "b", "c"])
    assert flows.run() == {"a": "passed"}
    assert "from-" not in str(flows.stored)


def test_use_brings_the_steps_vars_and_refuses_to_drop_more(flows):
    flows.flow("_one", get("/echo/{{a}}/{{b}}", vars={"a": 1, "b": 1}))
    flows.flow("a", {"name": "x", "use": "_one.yaml", "vars": {"b": "{{item}}"}, "forEach": [2]})
    assert (flows.run(), flows.api.paths) == ({"a": "passed"}, ["/echo/1/2"])
    flows.flow("_one", get("/echo", forEach=[1]))
    assert 'write "flow" instead' in flows.problems()


def test_a_line_has_its_captures_but_no_cookie_credential_or_piece_of_a_secret(flows):
    sources = {"n": "$.n", "sid": {"cookie": "sid"}, "key": {"header": "X-Api-Key"}, "type": {"header": "Content-Type"}}
    sources |= {"whole": "$.secret", "piece": {"regex": "long-(\\w+)"}}
    path = '/reply?body={"n":1,"secret":"{{env.KEY}}"}&Set-Cookie=sid%3Dabc&X-Api-Key=def'
    flows.flow("_inner", get(path, "inner", capture=sources, collect={"all": "$.n"}))
    flows.flow("a", {"name": "outer", "flow": "_inner.yaml", "capture": {"session": "$.sid", "n": "$.n"}})
    assert flows.run(os_variables={"KEY": "a-long-secret"}) == {"a": "passed"}
    inner, outer = (line["captures"] for line in flows.lines())
    assert inner == dict.fromkeys(sources, "***") | {"n": 1, "type": "application/json", "all": [1]}
    assert outer == {"session": "***", "n": 1}


def test_captures_keep_to_the_size_limit(flows):
    flows.config(history={"maxBodyBytes": 10})
    flows.flow("a", get("/echo", capture={"all": "$"}))
    flows.run()
    (line,) = flows.lines()
    assert ("captures" in line, line["capturesStart"], line["capturesSize"] > 100) == (False, '{"all":{"m', True)
