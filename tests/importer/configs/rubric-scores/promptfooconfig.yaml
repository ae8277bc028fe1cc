prompts: ["{{q}}"]
providers: [file://model.yaml]
defaultTest:
  options:
    provider: { id: "openai:chat:grader", config: { apiBaseUrl: "http://mock/v1" } }
tests:
  - description: reaches it
    vars: { q: "<<red blue>>" }
    assert:
      - { type: llm-rubric, value: MENTIONS red blue green pink!, threshold: 0.5 }
  - description: passes under it
    vars: { q: "<<red>>" }
    assert:
      - { type: llm-rubric, value: MENTIONS red blue green pink!, threshold: 0.5 }
  - description: beside one without
    vars: { q: "<<red blue>>" }
    assert:
      - { type: llm-rubric, value: MENTIONS red blue!, threshold: 0.9 }
      - { type: llm-rubric, value: MENTIONS green! }
  - description: beside a plain check
    vars: { q: "<<red blue>>" }
    assert:
      - { type: llm-rubric, value: MENTIONS red blue!, threshold: 0.9 }
      - { type: contains, value: red }
  - description: threshold of the test
    vars: { q: "<<red>>" }
    threshold: 0.8
    assert:
      - { type: llm-rubric, value: MENTIONS red blue! }
