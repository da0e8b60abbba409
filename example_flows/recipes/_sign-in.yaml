name: sign in
vars: {role: customer}
steps:
  - name: send the password
    request:
      method: POST
      url: "{{baseUrl}}/login"
      body: {email: "{{role}}@example.test", password: "{{password}}"}
    capture: {token: $.token}
