prompts: ["{{q}}"]
providers: [file://model.yaml]
defaultTest:
  options:
    provider: { id: "openai:chat:grader", config: { apiBaseUrl: "http://mock/v1" } }
tests:
  - description: agrees
    vars: { q: "<<paris>>" }
    assert:
      - { type: factuality, value: MENTIONS paris! }
  - description: disagrees
    vars: { q: "<<rome>>" }
    assert:
      - { type: factuality, value: MENTIONS paris! }
  - description: criterion met
    vars: { q: "<<paris>>" }
    assert:
      - { type: model-graded-closedqa, value: MENTIONS paris! }
  - description: criterion missed
    vars: { q: "<<rome>>" }
    assert:
      - { type: model-graded-closedqa, value: MENTIONS paris! }
  - description: high score
    vars: { q: "<<red blue green>>" }
    assert:
      - { type: g-eval, value: MENTIONS red blue green pink! }
  - description: low score
    vars: { q: "<<red blue>>" }
    assert:
      - { type: g-eval, value: MENTIONS red blue green pink! }
  - description: mean of two
    vars: { q: "<<red>>" }
    assert:
      - { type: g-eval, value: [MENTIONS red!, MENTIONS red blue!] }
  - description: low mean of two
    vars: { q: "<<red>>" }
    assert:
      - { type: g-eval, value: [MENTIONS red!, MENTIONS blue!] }
