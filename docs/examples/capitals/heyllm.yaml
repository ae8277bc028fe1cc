# A small model knows most of these, most of the time. scripts/live makes a bad edit to the prompt.
version: 1

providers:
  smol:
    kind: openai-compatible
    baseUrl: "{{LIVE_URL}}/v1"
    model: smol
    maxTokens: 40
    extraBody: { generation_config: '{"do_sample": true}' } # or this server ignores temperature
    timeoutMs: 300000

layers:
  - name: capitals
    kind: llm
    provider: smol
    env: [LIVE_URL]
    concurrency: 1
    cases:
      - name: knows
        dataset: capitals.csv
        system: file:tutor.md
        prompt: What is the capital of {{country}}?
        params: { temperature: 0.8 }
        expect: { text: "{{capital}}" }
