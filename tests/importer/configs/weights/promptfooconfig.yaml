prompts: ["{{q}}"]
providers: [file://model.yaml]
tests:
  - description: half is enough
    vars: { q: "a" }
    threshold: 0.5
    assert:
      - { type: contains, value: a }
      - { type: contains, value: b }
  - description: half is not enough
    vars: { q: "a" }
    threshold: 0.6
    assert:
      - { type: contains, value: a }
      - { type: contains, value: b }
  - description: the heavy one holds
    vars: { q: "a" }
    threshold: 0.6
    assert:
      - { type: contains, value: a, weight: 3 }
      - { type: contains, value: b }
      - { type: not-contains, value: a }
  - description: the light ones hold
    vars: { q: "b" }
    threshold: 0.6
    assert:
      - { type: contains, value: a, weight: 3 }
      - { type: contains, value: b }
      - { type: not-contains, value: a }
  - description: weight zero
    vars: { q: "a" }
    assert:
      - { type: contains, value: a }
      - { type: contains, value: b, weight: 0 }
  - description: a low score that passes alone
    vars: { q: "a" }
    threshold: 0.5
    assert:
      - { type: javascript, value: output.length / 10 }
  - description: "stricter: code that another assertion makes up for"
    vars: { q: "a" }
    threshold: 0.5
    assert:
      - { type: contains, value: a }
      - { type: javascript, value: output === 'b' }
