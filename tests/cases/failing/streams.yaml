name: streams
steps:
  - name: never done
    continueOnError: true
    request: {method: GET, url: "{{base}}/events?data=one&data=two&data=%7B%22state%22:%22failed%22%7D"}
    sse:
      until: {path: $.state, equals: done}
  - name: closed with a code
    continueOnError: true
    ws: {url: "{{ws}}/socket?say=denied&close=4401"}
  - name: refused
    ws: {url: "{{ws}}/reply?status=403"}
