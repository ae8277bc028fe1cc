# A tapped app that is right only some of the time. scripts/live records it, and then edits it.
version: 1

providers:
  smol: { kind: openai-compatible, baseUrl: "{{LIVE_URL}}/v1", model: smol, timeoutMs: 300000 }
  tutor: { kind: python, function: "tutor:answer", timeoutMs: 300000 }

settings:
  python: .venv/bin/python

layers:
  - name: tutor
    kind: llm
    provider: tutor
    tap: smol
    env: [LIVE_URL]
    gate: auto
    concurrency: 4
    cases:
      - name: knows
        dataset: ../capitals/capitals.csv
        prompt: What is the capital of {{country}}?
        expect: { text: "{{capital}}" }
