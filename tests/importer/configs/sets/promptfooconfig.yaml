prompts: ["{{q}}"]
providers: [file://model.yaml]
tests:
  - description: all of a set
    vars: { q: "a b" }
    assert:
      - { type: assert-set, assert: [{ type: contains, value: a }, { type: contains, value: b }] }
  - description: one of a set fails
    vars: { q: "a" }
    assert:
      - { type: assert-set, assert: [{ type: contains, value: a }, { type: contains, value: b }] }
  - description: half of a set
    vars: { q: "a c" }
    assert:
      - { type: assert-set, threshold: 0.5, assert: [{ type: contains, value: a }, { type: contains, value: b }] }
      - { type: contains, value: c }
  - description: none of a set
    vars: { q: "c" }
    assert:
      - { type: assert-set, threshold: 0.5, assert: [{ type: contains, value: a }, { type: contains, value: b }] }
      - { type: contains, value: c }
