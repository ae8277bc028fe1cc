prompts: ["{{q}}"]
providers: [file://model.yaml]
tests:
  - description: "stricter: empty"
    vars: { q: "EMPTY" }
    assert:
      - { type: not-contains, value: x }
  - description: "stricter: cut"
    vars: { q: "CUT abc" }
    assert:
      - { type: not-contains, value: x }
  - description: "stricter: no assertion"
    vars: { q: "idle" }
  - description: "stricter: threshold zero"
    vars: { q: "zero" }
    threshold: 0
    assert:
      - { type: contains, value: b }
  - description: "stricter: any text matches"
    vars: { q: "any" }
    assert:
      - { type: regex, value: .* }
  - description: cut but found
    vars: { q: "CUT abc" }
    assert:
      - { type: contains, value: ab }
  - description: cut and not found
    vars: { q: "CUT abc" }
    assert:
      - { type: contains, value: x }
