name: environment
env: staging
steps:
  - name: one
    request: {method: GET, url: "{{base}}"}
