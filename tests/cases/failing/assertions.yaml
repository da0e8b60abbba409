name: assertions
steps:
  - name: read the order
    request:
      method: POST
      url: "{{base}}/mirror?key={{env.CASE_SECRET}}"
      headers: {Authorization: Bearer literal-token}
      body: {id: 7, customer: {name: Ada, roles: [admin], active: false}}
    assert:
      status: 201
      body:
        - path: $.customer
          equals: {name: Ada, roles: [admin, owner], active: true}
        - path: $.total
          gt: 0
  - name: pay
    request: {method: POST, url: "{{base}}/echo"}
  - name: clean up
    always: true
    request: {method: DELETE, url: "{{base}}/echo"}
