prompts: ["{{q}}"]
providers: [file://model.yaml]
tests:
  - description: found
    vars: { q: "Paris is big" }
    assert:
      - { type: contains, value: Paris }
  - description: wrong case
    vars: { q: "paris" }
    assert:
      - { type: contains, value: Paris }
  - description: inside a number
    vars: { q: "It is 125" }
    assert:
      - { type: contains, value: 25 }
  - description: any case
    vars: { q: "PARIS (FR)" }
    assert:
      - { type: icontains, value: "paris (fr)" }
  - description: a dot is no wildcard
    vars: { q: "axb" }
    assert:
      - { type: icontains, value: a.b }
  - description: accents
    vars: { q: "ÉCOLE" }
    assert:
      - { type: icontains, value: école }
  - description: two of which one fails
    vars: { q: "one two" }
    assert:
      - { type: contains, value: one }
      - { type: contains, value: three }
  - description: from a var
    vars: { q: "abc" }
    assert:
      - { type: contains, value: "{{q}}" }
  - description: looks like a ref
    vars: { q: "see file:x" }
    assert:
      - { type: contains, value: "file:x" }
