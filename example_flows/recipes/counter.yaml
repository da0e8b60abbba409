# `&basket`, `*basket` and `<<` are YAML's own way to reuse a block.
name: the count goes up by one
steps:
  - name: sign in
    flow: _sign-in.yaml
    capture: {token: $.token}
  - name: count
    request: &basket
      method: GET
      url: "{{baseUrl}}/basket"
      auth: {bearer: {token: "{{token}}"}}
    capture: {before: $.count}
  - name: add a tea
    request: {<<: *basket, method: POST, body: {sku: assam}}
    assert: {status: 201}
  - name: count again
    request: *basket
    assert:
      body: [{path: $.count, equals: "{{ before + 1 }}"}]
