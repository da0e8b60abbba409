# Each row is a test, and each column a variable. Cells are text, so the price needs `| number`.
name: search by tag
data: teas.csv
steps:
  - name: search
    request:
      method: GET
      url: "{{baseUrl}}/products"
      query: {tag: "{{tag}}"}
    assert:
      body:
        - {path: $.items, includes: {name: "{{name}}", price: "{{price | number}}"}}
