prompts: ["{{q}}"]
providers: [file://model.yaml]
defaultTest:
  options:
    provider:
      embedding: { id: "openai:embedding:vectors", config: { apiBaseUrl: "http://mock/v1" } }
tests:
  - description: alike
    vars: { q: "listen" }
    assert:
      - { type: similar, value: silent }
  - description: unlike
    vars: { q: "abc" }
    assert:
      - { type: similar, value: xyz }
  - description: under its threshold
    vars: { q: "aab" }
    assert:
      - { type: similar, value: abb, threshold: 0.9 }
  - description: over the default
    vars: { q: "aab" }
    assert:
      - { type: similar, value: abb }
  - description: like one and not the other
    vars: { q: "abc" }
    assert:
      - { type: similar, value: cab }
      - { type: similar, value: xyz }
  - description: like both
    vars: { q: "abc" }
    assert:
      - { type: similar, value: cab }
      - { type: similar, value: bca }
