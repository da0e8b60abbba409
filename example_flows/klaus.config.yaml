run:
  env: demo
secrets: [token]
mask:
  headers: [Authorization, Cookie, Set-Cookie]
