openapi: 3.0.3
components:
  schemas:
    User:
      type: object
      required: [id, home]
      properties:
        nickname: {type: string, nullable: true}
        home: {$ref: "#/components/schemas/Place"}
    Place: {type: object, required: [city]}
