name: keys
needs: [_login.yaml]
data: [{team: tea, passcode: row-passcode-1}]
http:
  headers: {Authorization: "token {{pat}}"}
steps:
  - name: list them
    request: {method: GET, url: "{{base}}/document/settings", query: {team: "{{team}}"}}
    assert:
      snapshot: {unordered: [$.keys]}
  - name: use one in a path
    request: {method: GET, url: "{{base}}/document/hooks/{{pat}}"}
    assert: {status: 200}
  - name: get a cookie
    request: {method: GET, url: "{{base}}/reply?body=%7B%7D&Set-Cookie=sid%3Dcookie-of-ada-1%3B%20Path%3D%2F"}
    assert:
      snapshot: {include: [status, headers], headers: [set-cookie]}
  - name: listen
    request: {method: GET, url: "{{base}}/events", query: {data: '{"type": "hello", "passcode": 271828}'}}
    sse: {}
    assert: {snapshot: true}
