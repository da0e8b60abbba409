name: back
needs: [cycle.yaml]
steps:
  - name: one
    request: {method: GET, url: "{{base}}"}
