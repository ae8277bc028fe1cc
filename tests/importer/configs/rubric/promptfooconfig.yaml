prompts: ["{{q}}"]
providers: [file://model.yaml]
defaultTest:
  options:
    provider: { id: "openai:chat:grader", config: { apiBaseUrl: "http://mock/v1" } }
tests:
  - description: met
    vars: { q: "<<sorry>>" }
    assert:
      - { type: llm-rubric, value: MENTIONS sorry! }
  - description: not met
    vars: { q: "<<no>>" }
    assert:
      - { type: llm-rubric, value: MENTIONS sorry! }
  - description: one of two
    vars: { q: "<<sorry>>" }
    assert:
      - { type: llm-rubric, value: MENTIONS sorry! }
      - { type: llm-rubric, value: MENTIONS refund! }
  - description: beside a plain check
    vars: { q: "<<sorry>>" }
    assert:
      - { type: llm-rubric, value: MENTIONS sorry! }
      - { type: contains, value: x }
  - description: negated
    vars: { q: "<<no>>" }
    assert:
      - { type: not-llm-rubric, value: MENTIONS sorry! }
  - description: negated and met
    vars: { q: "<<sorry>>" }
    assert:
      - { type: not-llm-rubric, value: MENTIONS sorry! }
