name: habits
mask: {headers: [Cookie]}
steps:
  - name: one
    request:
      method: POST
      url: /items
      json: {a: 1}
      auth: {bearer: abc}
      assert: {status: 200}
    assert:
      body: {ok: true}
