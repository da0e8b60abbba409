name: polling
steps:
  - name: wait for the job
    request: {method: GET, url: "{{base}}/count"}
    retry:
      count: 10
      intervalMs: 0
      abortIf:
        body: [{path: $.count, equals: 3}]
    assert:
      body: [{path: $.count, gt: 100}]
