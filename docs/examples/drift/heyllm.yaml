# The model's name is an alias, as a provider's is. scripts/live moves it to another model.
version: 1

providers:
  smol:
    kind: openai-compatible
    baseUrl: "{{LIVE_URL}}/v1"
    model: smol-latest
    maxTokens: 20
    timeoutMs: 300000

layers:
  - name: replies
    kind: llm
    provider: smol
    env: [LIVE_URL]
    gate: true
    concurrency: 1
    cases:
      - name: adds
        prompt: What is 12+7? Answer with the number only.
        expect: { text: { $pattern: '\b19\b' } }

      - name: knows-the-shop
        system: file:shop.md
        prompt: In which city is the shop?
        expect: { text: Lisbon }
