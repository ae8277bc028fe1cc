prompts: ["{{q}}"]
providers: [file://model.yaml]
defaultTest:
  options: { transform: output.toUpperCase() }
tests:
  - description: of the default
    vars: { q: "abc" }
    assert:
      - { type: equals, value: ABC }
  - description: untransformed
    vars: { q: "abc" }
    assert:
      - { type: contains, value: abc }
  - description: replaced by the test
    vars: { q: "abc " }
    options: { transform: output.trim() }
    assert:
      - { type: equals, value: abc }
  - description: of one assertion
    vars: { q: "abc" }
    assert:
      - { type: equals, value: AB, transform: "output.slice(0, 2)" }
      - { type: equals, value: ABC }
  - description: to an object
    vars: { q: "SAY {\"a\": 1}" }
    assert:
      - { type: javascript, value: output.A === 1, transform: JSON.parse(output) }
  - description: before python
    vars: { q: "abc" }
    assert:
      - { type: python, value: output == 'ABC' }
  - description: before a schema
    vars: { q: "x{\"n\": 1}" }
    assert:
      - { type: is-json, value: { required: [N] }, transform: output.slice(1) }
  - description: that throws
    vars: { q: "abc" }
    assert:
      - { type: not-contains, value: x, transform: JSON.parse(output) }
  - description: before a pattern
    vars: { q: "abc" }
    assert:
      - { type: regex, value: ^A }
  - description: before a list
    vars: { q: "abc" }
    assert:
      - { type: not-icontains-any, value: [x, b] }
