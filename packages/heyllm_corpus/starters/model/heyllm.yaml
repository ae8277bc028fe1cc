# yaml-language-server: $schema=.heyllm/schema.json
version: 1

providers:
  # A toy that needs no key. Replace it with your own model, such as one of these:
  #   bot: { kind: openai-compatible, model: MODEL, apiKeyEnv: OPENAI_API_KEY }
  #   bot: { kind: openai-compatible, model: MODEL, baseUrl: "http://127.0.0.1:11434/v1" }
  #   bot: { kind: anthropic, model: MODEL, apiKeyEnv: ANTHROPIC_API_KEY }
  #   bot: { kind: gemini, model: MODEL, apiKeyEnv: GEMINI_API_KEY }
  # Keys come from the environment, or from a .env file here that you keep out of git.
  bot: { kind: python, function: "toy_model:answer" }

settings:
  # Where `heyllm capture` and `heyllm ingest` put new cases, and what each starts with.
  capture:
    file: tests/captured.yaml
    defaults: { system: "file:../prompts/support.md" }

# Cheapest first. Red in a static layer halts the layers after it.
layers:
  - name: hygiene
    kind: static
    cases:
      - name: prompt-has-no-conflict-marker
        file: prompts/support.md
        forbid: ["^<<<<<<< "]

  - name: replies
    kind: llm
    provider: bot
    gate: auto # a red fails the run if it is worse than what `heyllm record` saw
    include: [tests/replies.yaml, tests/captured.yaml]
