prompts: ["{{q}}"]
providers: [file://model.yaml]
tests:
  - description: same
    vars: { q: "yes" }
    assert:
      - { type: equals, value: 'yes' }
  - description: untrimmed
    vars: { q: "yes " }
    assert:
      - { type: equals, value: 'yes' }
  - description: leading space
    vars: { q: " yes" }
    assert:
      - { type: equals, value: 'yes' }
  - description: number
    vars: { q: "SAY 42" }
    assert:
      - { type: equals, value: 42 }
  - description: object
    vars: { q: "SAY {\"b\": [1], \"a\": 1}" }
    assert:
      - { type: equals, value: { a: 1, b: [1] } }
  - description: object with more
    vars: { q: "SAY {\"a\": 1, \"c\": 2}" }
    assert:
      - { type: equals, value: { a: 1 } }
  - description: prefix
    vars: { q: "Dear Sir" }
    assert:
      - { type: starts-with, value: Dear }
  - description: prefix on a later line
    vars: { q: "Hi\nDear Sir" }
    assert:
      - { type: starts-with, value: Dear }
  - description: prefix after a space
    vars: { q: " Dear" }
    assert:
      - { type: starts-with, value: Dear }
  - description: from a file
    vars: { q: "Good day" }
    assert:
      - { type: equals, value: file://wanted.txt }
