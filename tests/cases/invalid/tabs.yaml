name: tabs
steps:
  - name: one
    request:
	method: GET
