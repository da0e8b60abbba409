name: dependant
needs: [_login.yaml]
steps:
  - name: never sent
    request: {method: GET, url: "{{base}}/echo"}
