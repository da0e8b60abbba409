name: checks nothing
steps:
  - name: http
    request: {method: GET, url: "{{base}}"}
    assert:
      headers: []
      body:
        - path: $.id
        - {path: "$.a[", exists: true}
        - {path: $.a, regex: "("}
        - {path: $.a, contains: ""}
      bodyText: {}
      bodySchema: {type: objekt}
      eventCount: {min: 1}
  - name: empty
    request: {method: GET, url: "{{base}}"}
    assert: {}
  - name: misspelt schema
    request: {method: GET, url: "{{base}}"}
    assert:
      bodySchema: {requierd: [id]}
  - name: socket
    ws: {url: "{{ws}}"}
    capture: {id: $.id}
    assert:
      body: [{path: $.id, exists: true}]
