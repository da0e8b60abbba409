# The step's `vars` name the body, so that the header and the request use the same value. `hmac` signs the compact
# JSON that is sent.
name: a signed delivery note
steps:
  - name: send it
    vars:
      note: {sku: assam, kilos: 20}
    request:
      method: POST
      url: "{{baseUrl}}/deliveries"
      headers: {X-Signature: "sha256={{ note | hmac(env.SHOP_PASSWORD) }}"}
      body: "{{note | typed}}"
    assert: {status: 204}
