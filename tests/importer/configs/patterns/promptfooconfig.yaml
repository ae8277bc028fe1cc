prompts: ["{{q}}"]
providers: [file://model.yaml]
tests:
  - description: anywhere
    vars: { q: "call 555-1234" }
    assert:
      - { type: regex, value: '\d{3}-\d{4}' }
  - description: case counts
    vars: { q: "ABC" }
    assert:
      - { type: regex, value: abc }
  - description: the end is the very end
    vars: { q: "a\nb" }
    assert:
      - { type: regex, value: a$ }
  - description: a dot stops at a line
    vars: { q: "a\nb" }
    assert:
      - { type: regex, value: a.b }
  - description: lookbehind
    vars: { q: "$15" }
    assert:
      - { type: regex, value: '(?<=\$)\d+' }
  - description: slashes are text
    vars: { q: "a" }
    assert:
      - { type: regex, value: /a/i }
  - description: word edges
    vars: { q: "a cat." }
    assert:
      - { type: regex, value: '\bcat\b' }
  - description: alternatives
    vars: { q: "no" }
    assert:
      - { type: regex, value: ^(yes|no)$ }
