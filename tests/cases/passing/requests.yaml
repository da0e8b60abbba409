name: requests
http:
  headers: {X-Default: flow, X-Replaced: flow}
steps:
  - name: the query is merged, and numbers stay as typed
    request:
      method: get
      url: "{{base}}/echo?keep=a%2Cb&swap=old"
      query: {swap: new value, zip: 01234, version: 1.10, tag: [x, y], country: NO}
      headers: {x-replaced: step, X-Number: 007}
    assert:
      body:
        - {path: $.target, equals: "/echo?keep=a%2Cb&swap=new%20value&zip=01234&version=1.10&tag=x&tag=y&country=NO"}
        - {path: $.headers, includes: {x-default: flow, x-replaced: step, x-number: "007"}}
  - name: JSON is compact UTF-8 and keeps every digit
    request: {method: POST, url: "{{base}}/echo", body: {name: Zoë, id: 12345678901234567890, at: 12:30, day: 2026-01-01}}
    assert:
      body:
        - {path: $.text, equals: '{"name":"Zoë","id":12345678901234567890,"at":"12:30","day":"2026-01-01"}'}
        - {path: $.headers.content-type, equals: application/json}
  - name: text gets no content type
    request: {method: PUT, url: "{{base}}/echo", body: "日本"}
    assert:
      body:
        - {path: $.text, equals: 日本}
        - {path: $.headers.content-type, exists: false}
  - name: a form repeats keys
    request: {method: POST, url: "{{base}}/echo", form: {a: [1, 2], b: x y&z}}
    assert:
      body: [{path: $.text, equals: a=1&a=2&b=x+y%26z}]
  - name: a typed multipart type gets the boundary
    request:
      method: POST
      url: "{{base}}/echo"
      headers: {Content-Type: multipart/mixed}
      multipart: {note: hello, rows: {file: rows.csv, filename: r.csv, contentType: text/x-rows}}
    assert:
      body:
        - {path: $.headers.content-type, regex: "^multipart/mixed; boundary=\\w+$"}
        - {path: $.text, contains: "filename=\"r.csv\"\r\nContent-Type: text/x-rows\r\n\r\nword;n"}
  - name: a file as the body
    request: {method: POST, url: "{{base}}/echo", bodyFile: rows.csv}
    assert:
      body: [{path: $.text, regex: "^word;n"}]
  - name: GraphQL defaults to POST
    request:
      url: "{{base}}/echo"
      graphql: {query: "{ me { id } }", variables: {n: 1}}
    assert:
      body: [{path: $, includes: {method: POST, text: '{"query":"{ me { id } }","variables":{"n":1}}'}}]
  - name: a URL is encoded once
    request: {method: GET, url: "{{base}}/echo/café au%20lait"}
    assert:
      body: [{path: $.target, equals: /echo/caf%C3%A9%20au%20lait}]
