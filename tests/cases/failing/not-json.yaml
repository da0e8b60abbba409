name: not JSON
steps:
  - name: no error member
    request:
      method: GET
      url: "{{base}}/reply"
      query: {Content-Type: text/html, body: "<h1>Bad gateway</h1>\n\e[2J"}
    assert:
      body: [{path: $.error, exists: false}]
