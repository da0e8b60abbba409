name: orders
tags: [smoke]
needs: [_login.yaml]
fixtures: [admin]
steps:
  - name: read
    request:
      method: GET
      url: "{{base}}/document"
      headers: {Authorization: "Bearer {{token}}", X-Api-Key: in-the-clear}
      query: {by: "{{admin.email}}", known: "{{hasRunId}}"}
    retry: {count: 1, intervalMs: 0}
    assert:
      status: 200
      headers: [{name: content-type, contains: json}]
      body: [{path: $.total, equals: 12}, {path: $.items, length: {min: 1}}]
  - name: pay
    request: {method: POST, url: "{{base}}/mirror", form: {amount: 12}}
  - name: tidy
    always: true
    request: {method: DELETE, url: "{{base}}/reply?status=204"}
