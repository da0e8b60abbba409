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
