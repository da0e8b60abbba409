name: live prices
steps:
  - name: subscribe to a price
    ws:
      url: "{{wsUrl}}/prices"
      script:
        - expect: {path: $.type, equals: welcome}
        - send: {subscribe: assam}
        - expect: {path: $.type, equals: price}
    capture:
      price: {received: "$[-1].price"}
    assert:
      messages:
        - {path: $.price, gt: 0}
