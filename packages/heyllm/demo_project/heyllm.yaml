# To run this by hand:
#   heyllm-mock mock.yaml --port 8099 &
#   MOCK_URL=http://127.0.0.1:8099 heyllm run
version: 1

providers:
  app: { kind: python, function: "shop:answer" }
  bot: { kind: openai-compatible, baseUrl: "{{MOCK_URL}}/v1", model: support-bot }
  grader: { kind: openai-compatible, baseUrl: "{{MOCK_URL}}/v1", model: grader }

layers:
  - name: hygiene
    kind: static
    cases:
      - name: prompt-is-clean
        file: prompts/support.md
        require: ["^# Refunds"]
        forbid: ["^<<<<<<< ", "TODO"]

  - name: replies
    kind: llm
    provider: app
    tap: bot # The app's own calls go through heyllm to this model.
    env: [MOCK_URL]
    gate: auto # A red fails the run if it is worse than the record.
    include: tests/replies.yaml

  - name: tone
    kind: judge
    subject: app
    tap: bot
    judge: grader
    env: [MOCK_URL]
    include: tests/tone.yaml
