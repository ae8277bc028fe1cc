# An agent that calls a real model twice. scripts/live edits it, and then swaps the model behind it.
version: 1

providers:
  smol: { kind: openai-compatible, baseUrl: "{{LIVE_URL}}/v1", model: smol-latest, timeoutMs: 300000 }
  agent: { kind: python, function: "agent:answer", timeoutMs: 300000 }

settings:
  python: .venv/bin/python

layers:
  - name: agent
    kind: llm
    provider: agent
    tap: smol
    env: [LIVE_URL]
    gate: true
    concurrency: 1
    cases:
      - name: by-city
        prompt: When does your shop in Rome open?
        expect: { text: { $pattern: 'eleven|\b11\b' }, modelCalls: { $length: 2 } }
      - name: by-name
        prompt: Tell me about Rome. When does the shop open?
        expect: { text: { $pattern: 'eleven|\b11\b' }, modelCalls: { $length: 2 } }
      - name: by-country
        prompt: When does your shop in the capital of Australia open?
        expect: { text: { $pattern: 'seven|\b7\b' }, modelCalls: { $length: 2 } }
