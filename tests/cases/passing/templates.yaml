name: templates
steps:
  - name: capture
    request:
      method: GET
      url: "{{base}}/reply"
      query:
        status: 201
        Set-Cookie: sid=abc; Path=/
        Location: /next
        body: '{"id":7,"price":2.0,"none":null,"list":[1,"a"],"trap":"{{ ''{{'' }}base}}","text":"a b/c"}'
    capture:
      id: $.id
      price: price
      none: $.none
      list: $.list
      trap: $.trap
      text: $.text
      sid: {cookie: sid}
      next: {header: location}
      code: {status: true}
      digit: {regex: '"id":(?<id>\d)', group: id}
  - name: render
    request:
      method: POST
      url: "{{base}}/mirror"
      body:
        asText: "{{id}} {{price}} {{none}} {{list}} {{sid}} {{next}} {{code}} {{digit}}"
        typed: ["{{id | typed}}", "{{list | typed}}", "{{none | typed}}", "{{digit | number}}"]
        encoded: "{{text | urlencode}} {{text | base64}}"
        trap: "{{trap}}"
        fresh: ["{{newUuid}}", "{{newUuid}}", "{{newDate}}", "{{newTimestamp}}"]
    assert:
      body:
        - {path: $.asText, equals: '7 2 null [1,"a"] abc /next 201 7'}
        - {path: $.typed, equals: [7, [1, a], null, 7]}
        - {path: $.typed.0, equals: "{{id}}"}
        - {path: $.encoded, equals: a%20b%2Fc YSBiL2M=}
        - {path: $.trap, length: 8}
        - {path: "$.fresh[?@ == $.fresh[0]]", length: 1}
        - {path: "$.fresh[2]", regex: '^\d{4}-.*Z$'}
        - {path: "$.fresh[3]", regex: '^\d{13}$'}
