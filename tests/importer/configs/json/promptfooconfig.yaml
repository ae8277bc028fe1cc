prompts: ["{{q}}"]
providers: [file://model.yaml]
tests:
  - description: object
    vars: { q: "SAY {\"n\": 1}" }
    assert:
      - { type: is-json }
  - description: number
    vars: { q: "SAY 12" }
    assert:
      - { type: is-json }
  - description: fenced
    vars: { q: "```json\n{\"n\": 1}\n```" }
    assert:
      - { type: is-json }
  - description: fits
    vars: { q: "SAY {\"n\": 1}" }
    assert:
      - { type: is-json, value: { type: object, required: [n], properties: { n: { type: number } } } }
  - description: does not fit
    vars: { q: "SAY {\"n\": \"1\"}" }
    assert:
      - { type: is-json, value: { type: object, required: [n], properties: { n: { type: number } } } }
  - description: schema in a file
    vars: { q: "SAY {\"m\": 1}" }
    assert:
      - { type: is-json, value: file://schema.json }
  - description: prose
    vars: { q: "hello" }
    assert:
      - { type: not-is-json }
  - description: json where none may be
    vars: { q: "SAY {\"n\": 1}" }
    assert:
      - { type: not-is-json }
  - description: within prose
    vars: { q: "See {\"a\": 0} and {\"n\": 2}." }
    assert:
      - { type: contains-json, value: { type: object, required: [n], properties: { n: { type: number } } } }
  - description: none within
    vars: { q: "See nothing." }
    assert:
      - { type: contains-json }
  - description: misfit within
    vars: { q: "See {\"n\": null}" }
    assert:
      - { type: contains-json, value: { type: object, required: [n], properties: { n: { type: number } } } }
  - description: "stricter: an object that is not closed"
    vars: { q: "See {\"n\": 2" }
    assert:
      - { type: contains-json }
