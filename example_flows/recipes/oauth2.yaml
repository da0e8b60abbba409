# The token is fetched once, and reused until it expires. `auth: none` leaves it out of one request.
name: OAuth2 client
http:
  auth:
    oauth2:
      grant: client_credentials
      tokenUrl: "{{baseUrl}}/oauth/token"
      clientId: till
      clientSecret: "{{env.SHOP_PASSWORD}}"
steps:
  - name: with a token
    request: {method: GET, url: "{{baseUrl}}/me"}
    assert: {status: 200}
  - name: without one
    request: {method: GET, url: "{{baseUrl}}/me", auth: none}
    assert: {status: 401}
