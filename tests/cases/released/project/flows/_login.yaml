name: login
steps:
  - name: sign in
    request: {method: POST, url: "{{base}}/mirror", body: {token: "t-{{env.PASSWORD}}", user: "{{user}}"}}
    capture: {token: $.token}
