# `needs` runs the login once for all flows that name it, and its token becomes a variable here. "{{orderId}}" would
# be sent as text; `| typed` keeps it a number. `always` deletes the order even if the payment fails.
name: order and pay
needs: [../login.yaml]
http:
  auth:
    bearer: {token: "{{token}}"}
steps:
  - name: place an order
    request:
      method: POST
      url: "{{baseUrl}}/orders"
      body: {sku: assam, quantity: 2}
    capture: {orderId: $.id}
    assert:
      status: 201
      body: [{path: $.total, equals: 12}]
  - name: pay for it
    request:
      method: POST
      url: "{{baseUrl}}/payments"
      body: {orderId: "{{orderId | typed}}"}
    assert:
      body: [{path: $, equals: {orderId: "{{orderId}}", paid: true}}]
  - name: delete the order
    always: true
    request: {method: DELETE, url: "{{baseUrl}}/orders/{{orderId}}"}
    assert: {status: [204, 404]}
