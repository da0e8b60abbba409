openapi: 3.1.0
info: {title: Tea shop, version: "1"}
components:
  schemas:
    ProductList:
      type: object
      required: [items]
      properties:
        items: {type: array, items: {$ref: "#/components/schemas/Product"}}
    Product:
      type: object
      required: [sku, name, price]
      properties:
        sku: {type: string}
        name: {type: string}
        price: {type: number}
