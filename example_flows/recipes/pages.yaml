# `capture` keeps the latest value, and `collect` builds one list from all pages. The last step sends nothing, and
# checks those lists.
name: read every page
vars: {next: /price-list}
steps:
  - name: read a page
    while: "{{ next != null }}"
    request: {method: GET, url: "{{baseUrl}}{{next}}"}
    capture: {next: $.next}
    collect: {prices: "$.items[*].price", skus: "$.items[*].sku"}
    assert:
      body: [{path: $.items, each: {path: $.price, gt: 0}}]
  - name: cheapest first, none twice
    assert:
      that:
        - "{{ prices == prices | sort }}"
        - "{{ skus == skus | unique }}"
