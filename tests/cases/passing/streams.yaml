name: streams
http: {cookies: true}
steps:
  - name: get a cookie
    request: {method: GET, url: "{{base}}/reply?Set-Cookie=sid%3Dabc"}
  - name: the jar serves SSE
    request: {method: GET, url: "{{base}}/events", headers: {Accept: text/event-stream}}
    assert:
      events: [{path: $.sid, equals: abc}]
  - name: until stops an open stream, and leading spaces survive
    request: {method: GET, url: "{{base}}/events?stay", query: {data: ["  token", '{"id":5}', later]}}
    sse: {until: {path: $.id, exists: true}, maxDurationMs: 60000}
    capture: {id: {received: "$[-1].id"}}
    assert:
      eventCount: {equals: 2}
      events: [{index: 0, equals: "  token"}]
  - name: maxEvents is a normal end
    request: {method: GET, url: "{{base}}/events?stay&data=a&data=b"}
    sse: {maxEvents: 1}
    assert:
      eventCount: {equals: 1}
  - name: a script passes over what does not match
    ws:
      url: "{{ws}}/socket?say=ping&say=binary&say="
      subprotocols: [graphql-transport-ws]
      maxDurationMs: 60000
      script:
        - send: {type: subscribe, id: "{{id | typed}}"}
        - expect: {path: $.type, equals: subscribe}
        - send: bye
        - expect: {equals: bye}
    assert:
      status: 101
      headers: [{name: sec-websocket-protocol, equals: graphql-transport-ws}]
      messageCount: {equals: 5}
      messages:
        - {index: 1, equals: AP8=}
        - {index: 2, equals: ""}
        - {path: $.id, equals: 5}
  - name: an asserted close code is no error
    ws: {url: "{{ws}}/socket?close=4401"}
    assert: {closeCode: 4401}
