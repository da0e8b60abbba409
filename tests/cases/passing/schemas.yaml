name: schemas
steps:
  - name: an OpenAPI 3.0 component
    request: {method: POST, url: "{{base}}/mirror", body: {id: 1, nickname: null, home: {city: Oslo}}}
    assert:
      bodySchema: _openapi.yaml#/components/schemas/User
  - name: an older draft
    request: {method: POST, url: "{{base}}/mirror", body: [1, a]}
    assert:
      bodySchema: {$schema: "http://json-schema.org/draft-07/schema#", items: [{type: integer}, {type: string}]}
