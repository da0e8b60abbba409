name: keys
steps:
  - name: one
    reqest: {method: GET, url: "{{base}}"}
  - name: one
    request:
      method: GET
      method: POST
      url: {{base}}
      timeoutMs: "500"
    retry: {count: 0}
    asert: {status: 200}
