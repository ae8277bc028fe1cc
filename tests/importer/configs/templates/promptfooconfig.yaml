prompts: [file://order.j2]
providers: [file://model.yaml]
tests:
  - description: loops and filters
    vars: { name: " ann ", items: [{ n: 2, what: bells }, { n: 1, what: "<lock>" }], vip: true }
    assert: [{ type: contains, value: "ANN (vip): 2 bells, 1 <lock>." }]
  - description: an empty list counts as true
    vars: { name: bo, items: [], vip: false }
    assert: [{ type: contains, value: nothing }]
  - description: prefix and suffix
    vars: { name: cy }
    options: { prefix: "[{{name}}] ", suffix: "!" }
    assert: [{ type: starts-with, value: "[cy] CY" }]
