prompts: ["{{q}}"]
providers:
  - { id: "openai:chat:shouter", label: loud, config: { apiBaseUrl: "http://mock/v1" } }
  - { id: "anthropic:messages:claude-3-5-haiku-latest", config: { apiBaseUrl: "http://mock" } }
  - { id: "google:gemini-2.5-flash", config: { apiBaseUrl: "http://mock" } }
  - echo
tests:
  - description: all of them
    vars: { q: "hello" }
    assert:
      - { type: equals, value: hello }
  - description: only one
    vars: { q: "hello" }
    providers: [loud]
    assert:
      - { type: equals, value: HELLO }
  - description: its own provider
    vars: { q: "hi" }
    providers: [loud]
    provider: echo
    assert:
      - { type: equals, value: hi }
  - description: no call
    vars: { q: "hi" }
    providers: [loud]
    providerOutput: kept
    assert:
      - { type: equals, value: kept }
