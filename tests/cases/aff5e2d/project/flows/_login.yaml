name: login
steps:
  - name: sign in
    request:
      method: POST
      url: "{{base}}/document/login"
      body: {user: ada, password: typed-in-the-flow-1}
    capture: {pat: $.sha1}
    assert:
      status: 200
      body: [{path: $.sha1, length: 40}]
      snapshot: true
