name: syntax
steps:
  - name: one
    request:
      method: GET
      url: {{base}}/users
