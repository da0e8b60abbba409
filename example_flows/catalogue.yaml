name: catalogue
tags: [smoke]
steps:
  - name: list the green teas
    request:
      method: GET
      url: "{{baseUrl}}/products"
      query: {tag: green}
    capture:
      sku: $.items[0].sku
    assert:
      status: 200
      headers:
        - {name: content-type, contains: json}
      body:
        - {path: $.items, length: {min: 1}}
        - {path: "$.items[0].price", type: number, gt: 0}
      bodySchema: schemas/shop.yaml#/components/schemas/ProductList
  - name: ask GraphQL for one
    request:
      url: "{{baseUrl}}/graphql"
      graphql:
        query: "query ($sku: ID!) { product(sku: $sku) { name price } }"
        variables: {sku: "{{sku}}"}
    assert:
      body:
        - {path: $.errors, exists: false}
        - {path: $.data.product, equals: {name: Sencha, price: 8.5}}
