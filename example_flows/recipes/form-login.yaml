# The jar keeps the session cookie between the steps. If the CSRF token comes in a cookie, capture it with {cookie:
# NAME}.
name: form login
http: {cookies: true, followRedirects: true}
steps:
  - name: open the form
    request: {method: GET, url: "{{baseUrl}}/sign-in"}
    capture:
      csrf: {regex: 'name="csrf" value="(\w+)"'}
  - name: send it
    request:
      method: POST
      url: "{{baseUrl}}/sign-in"
      form: {csrf: "{{csrf}}", email: "{{email}}", password: "{{password}}"}
    assert:
      status: 200
      bodyText: {contains: "Signed in as {{email}}"}
