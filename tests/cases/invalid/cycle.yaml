name: cycle
needs: [_back.yaml]
steps:
  - name: one
    request: {method: GET, url: "{{base}}"}
