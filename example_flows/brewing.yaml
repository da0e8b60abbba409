name: brewing
steps:
  - name: follow the kettle
    request: {method: GET, url: "{{baseUrl}}/brew"}
    sse:
      maxDurationMs: 5000
      until: {path: $.state, equals: ready}
    assert:
      status: 200
      events:
        - {index: 0, path: $.state, equals: heating}
