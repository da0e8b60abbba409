name: login
steps:
  - name: sign in
    request: {method: GET, url: "{{base}}/reply?status=401"}
    assert: {status: 200}
