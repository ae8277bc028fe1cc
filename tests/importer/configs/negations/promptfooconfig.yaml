prompts: ["{{q}}"]
providers: [file://model.yaml]
tests:
  - description: absent
    vars: { q: "a" }
    assert:
      - { type: not-contains, value: b }
  - description: present
    vars: { q: "ab" }
    assert:
      - { type: not-contains, value: b }
  - description: present in another case
    vars: { q: "aB" }
    assert:
      - { type: not-icontains, value: b }
  - description: one of all absent
    vars: { q: "a" }
    assert:
      - { type: not-contains-all, value: [a, b] }
  - description: all present
    vars: { q: "ab" }
    assert:
      - { type: not-contains-all, value: [a, b] }
  - description: one of any present
    vars: { q: "a" }
    assert:
      - { type: not-contains-any, value: [a, b] }
  - description: none present
    vars: { q: "c" }
    assert:
      - { type: not-icontains-any, value: [a, b] }
  - description: one absent in any case
    vars: { q: "A" }
    assert:
      - { type: not-icontains-all, value: [a, b] }
  - description: differs
    vars: { q: "a " }
    assert:
      - { type: not-equals, value: a }
  - description: same
    vars: { q: "a" }
    assert:
      - { type: not-equals, value: a }
  - description: other start
    vars: { q: "ba" }
    assert:
      - { type: not-starts-with, value: a }
  - description: forbidden pattern
    vars: { q: "x1" }
    assert:
      - { type: not-regex, value: '\d' }
  - description: two forbidden
    vars: { q: "c b" }
    assert:
      - { type: not-contains, value: a }
      - { type: not-contains, value: b }
  - description: no json is no object
    vars: { q: "text" }
    assert:
      - { type: not-equals, value: { a: 1 } }
