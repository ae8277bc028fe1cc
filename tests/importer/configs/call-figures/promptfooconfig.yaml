prompts: ["{{q}}"]
providers:
  - id: openai:chat:gpt-4o-mini
    config: { apiBaseUrl: "http://mock/v1", cost: 0.001, temperature: 0.5, max_tokens: 99, top_p: 0.9 }
tests:
  - description: quick
    vars: { q: "a" }
    assert:
      - { type: latency, threshold: 60000 }
  - description: not slow enough
    vars: { q: "a" }
    assert:
      - { type: not-latency, threshold: 60000 }
  - description: cheap
    vars: { q: "a" }
    assert:
      - { type: cost, threshold: 0.016 }
  - description: dear
    vars: { q: "a" }
    assert:
      - { type: cost, threshold: 0.014 }
  - description: stopped
    vars: { q: "a" }
    assert:
      - { type: finish-reason, value: STOP }
  - description: cut
    vars: { q: "CUT a" }
    assert:
      - { type: finish-reason, value: stop }
  - description: cut as expected
    vars: { q: "CUT a" }
    assert:
      - { type: finish-reason, value: length }
