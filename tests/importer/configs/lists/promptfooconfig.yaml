prompts: ["{{q}}"]
providers: [file://model.yaml]
tests:
  - description: any
    vars: { q: "red" }
    assert:
      - { type: contains-any, value: [blue, red] }
  - description: none of any
    vars: { q: "green" }
    assert:
      - { type: contains-any, value: [blue, red] }
  - description: all
    vars: { q: "red blue" }
    assert:
      - { type: contains-all, value: [blue, red] }
  - description: not all
    vars: { q: "red" }
    assert:
      - { type: contains-all, value: [blue, red] }
  - description: split at commas
    vars: { q: "a b, c" }
    assert:
      - { type: contains-all, value: 'a, "b, c"' }
  - description: quoted comma missing
    vars: { q: "a b c" }
    assert:
      - { type: contains-all, value: 'a, "b, c"' }
  - description: any in any case
    vars: { q: "RED" }
    assert:
      - { type: icontains-any, value: [blue, red] }
  - description: all in any case
    vars: { q: "RED Blue" }
    assert:
      - { type: icontains-all, value: [blue, red] }
  - description: one absent in any case
    vars: { q: "RED" }
    assert:
      - { type: icontains-all, value: [blue, red] }
  - description: numbers
    vars: { q: "7 and 8" }
    assert:
      - { type: contains-all, value: [7, 8] }
