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
