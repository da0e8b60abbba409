name: expressions
steps:
  - name: filters
    request: {method: GET, url: "{{base}}/{{id | urlencod}}", headers: {X-Id: "id {{id | typed}}"}}
  - name: unknown step
    if: steps.later.status == passed
    request: {method: GET, url: "{{base}}"}
  - name: unknown capture
    if: captures.nope != 1
    request: {method: GET, url: "{{base}}"}
  - name: bad syntax
    if: status > 3
    request: {method: GET, url: "{{base}}", body: {}, form: {a: b}}
