name: files
data: ragged.csv
steps:
  - name: upload
    request: {method: POST, url: "{{base}}", multipart: {photo: {file: missing.png}}}
  - name: outside
    use: ../../elsewhere.yaml
  - name: remote schema
    request: {method: GET, url: "{{base}}"}
    assert:
      bodySchema: {$ref: "https://schemas.invalid/user.json"}
