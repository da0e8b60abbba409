name: schema
steps:
  - name: each violation
    request: {method: POST, url: "{{base}}/mirror", body: {at: yesterday, tags: [1]}}
    assert:
      bodySchema:
        required: [id]
        properties:
          at: {format: date-time}
          tags: {items: {type: string}}
