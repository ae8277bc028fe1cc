# A tapped app, for the calls that a release stores. Its model is ../project/mock.yaml.
version: 1
providers:
  model: { kind: openai-compatible, baseUrl: "{{MODEL_URL}}/v1", model: small, retries: 0 }
  agent: { kind: python, function: "agent:answer" }
layers:
  - name: agent
    kind: llm
    provider: agent
    tap: model
    env: [MODEL_URL]
    cases:
      - { name: streamed, prompt: The capital of France?, expect: { text: Paris } }
      - name: looks-up
        prompt: Where is order 7?
        expect: { toolCalls: [{ name: find_order, result: shipped }], text: It has shipped }
      - { name: never-passed, prompt: Hello, expect: { text: Welcome } }
  - name: plain
    kind: llm
    provider: model
    env: [MODEL_URL]
    cases:
      - name: picture
        prompt: [What of France is this?, { image: dot.gif }]
        expect: { text: Paris }
