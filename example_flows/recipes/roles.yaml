# Each row is a test. The `_` in the login's file name keeps that from being a test itself.
name: who may see the takings
data:
  - {role: customer, status: 403}
  - {role: clerk, status: 403}
  - {role: owner, status: 200}
steps:
  - name: sign in
    flow: _sign-in.yaml
    with: {role: "{{role}}"}
    capture: {token: $.token}
  - name: ask for them
    request:
      method: GET
      url: "{{baseUrl}}/takings"
      auth: {bearer: {token: "{{token}}"}}
    assert: {status: "{{status}}"}
