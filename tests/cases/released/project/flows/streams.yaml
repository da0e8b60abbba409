name: streams
steps:
  - name: events
    request: {method: GET, url: "{{base}}/events?data=one&data=two"}
    sse: {until: {equals: two}}
  - name: socket
    ws: {url: "{{ws}}/socket", send: [{say: hello}], until: {path: $.say, equals: hello}}
  - name: picture
    request: {method: GET, url: "{{base}}/reply?hex=00ff&Content-Type=image/png"}
  - name: nothing to capture
    request: {method: GET, url: "{{base}}/reply?body=1"}
    capture: {id: $.id}
