name: login
tags: [smoke]
steps:
  - name: sign in
    request:
      method: POST
      url: "{{baseUrl}}/login"
      body: {email: customer@example.test, password: "{{env.SHOP_PASSWORD}}"}
    capture: {token: $.token}
  - name: who am I
    request:
      method: GET
      url: "{{baseUrl}}/me"
      headers: {Authorization: "Bearer {{token}}"}
    assert:
      status: 200
      body: [{path: $.roles, includes: customer}]
