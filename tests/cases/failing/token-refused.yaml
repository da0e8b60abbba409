name: token refused
steps:
  - name: ask
    request:
      method: GET
      url: "{{base}}/echo"
      auth:
        oauth2: {grant: client_credentials, tokenUrl: "{{base}}/token", clientId: client, clientSecret: wrong-secret}
