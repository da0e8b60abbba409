name: rows
data: rows.csv
steps:
  - name: send the row
    request: {method: POST, url: "{{base}}/mirror", body: {word: "{{word}}", n: "{{n | number}}"}}
    assert:
      body: [{path: $, oneOf: [{word: tea, n: 1}, {word: a;b, n: 2}]}]
