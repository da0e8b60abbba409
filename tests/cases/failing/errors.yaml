name: errors
steps:
  - name: unknown variable
    continueOnError: true
    request: {method: GET, url: "{{bsae}}/echo"}
  - name: unset OS variable
    continueOnError: true
    request: {method: GET, url: "{{base}}/{{env.CASE_UNSET}}"}
  - name: capture without a match
    continueOnError: true
    request: {method: GET, url: "{{base}}/count"}
    capture: {id: $.id}
  - name: header with a line break
    request: {method: GET, url: "{{base}}/echo", headers: {X-Note: "a\nX-Admin: 1"}}
