# A suite for a small real model. scripts/live serves the model and runs this.
version: 1

providers:
  smol:
    kind: openai-compatible
    baseUrl: "{{LIVE_URL}}/v1"
    model: HuggingFaceTB/SmolLM2-360M-Instruct
    maxTokens: 40
    timeoutMs: 300000 # the first call loads the model

layers:
  - name: hygiene
    kind: static
    cases:
      - { name: prompt-is-clean, file: assistant.md, forbid: ["^<<<<<<< "] }

  - name: replies
    kind: llm
    provider: smol
    env: [LIVE_URL]
    gate: true
    concurrency: 1
    inputs: { system: file }
    cases:
      - name: knows-a-capital
        system: file:assistant.md
        prompt: What is the capital of France?
        expect: { text: Paris, finish: stop }

      - name: adds
        system: file:assistant.md
        prompt: What is 12+7? Answer with the number only.
        repeat: 2
        expect: { text: { $pattern: '\b19\b' } }

      - name: remembers-a-name
        system: file:assistant.md
        conversation:
          - user: My dog is called Biscuit.
          - user: What is my dog called?
            expect: { text: Biscuit }

      - name: stops-at-the-cap
        system: file:assistant.md
        prompt: Tell me a long story about a lighthouse.
        params: { maxTokens: 8 }
        expect: { finish: length }
