# `retry` repeats the second step until its assertions hold, and `abortIf` fails it at once if the job has failed.
name: upload and poll
steps:
  - name: upload the list
    request:
      method: POST
      url: "{{baseUrl}}/imports"
      multipart:
        note: autumn range
        file: {file: teas.csv}
    capture:
      job: {header: Location}
    assert: {status: 202}
  - name: wait until it is done
    request: {method: GET, url: "{{baseUrl}}{{job}}"}
    retry:
      count: 20
      intervalMs: 20
      abortIf:
        body: [{path: $.state, equals: failed}]
    assert:
      body: [{path: $, includes: {state: done, rows: 2}}]
