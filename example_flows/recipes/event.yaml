# The stream is open before the next request is sent, so the event cannot be missed. Its assertions are checked when
# the flow ends, so they can use `line`.
name: adding a tea is announced
needs: [_sign-in.yaml]
http:
  auth:
    bearer: {token: "{{token}}"}
steps:
  - name: listen
    background: true
    request: {method: GET, url: "{{baseUrl}}/basket/events"}
    sse: {until: {path: $.sku, equals: sencha}}
    assert:
      events: [{path: $.line, equals: "{{line}}"}]
  - name: add a tea
    request: {method: POST, url: "{{baseUrl}}/basket", body: {sku: sencha}}
    capture: {line: $.line}
