name: "teas [by row]"
data: [{tea: assam}, {tea: sencha}]
steps:
  - name: look it up
    request: {method: POST, url: "{{base}}/mirror", graphql: {query: "{tea}", variables: {tea: "{{tea}}"}}}
    assert: {body: [{path: $.variables.tea, equals: "{{tea}}"}]}
