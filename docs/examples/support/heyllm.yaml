# One small support assistant, tested through every kind. It needs no keys:
#   heyllm-mock mock.yaml --port 8099 &
#   MOCK_URL=http://127.0.0.1:8099 heyllm run
version: 1

providers:
  model: { kind: openai-compatible, baseUrl: "{{MOCK_URL}}/v1", model: support-model }
  assistant: { kind: python, function: assistant.bot:answer }

layers:
  - name: articles
    kind: static
    cases:
      - { name: are-finished, file: assistant/articles.json, jsonValid: true, forbid: [TODO] }

  - name: prompt
    kind: exec
    cases:
      - name: lists-the-policies
        command: python3 -m assistant.prompt
        expect: { stdout: { $contains: [refunds, delivery] } }

  - { name: screen, kind: dispatch, include: tests/screen.yaml }
  - { name: pipeline, kind: chain, include: tests/pipeline.yaml }
  - { name: api, kind: http, app: assistant.web:app, include: tests/api.yaml }
  - { name: chat, kind: scenario, app: assistant.web:app, gate: true, include: tests/chat.yaml }

  - { name: agent, kind: llm, provider: assistant, gate: true, include: tests/agent.yaml }

  - name: actions
    kind: llm
    provider: model
    env: [MOCK_URL]
    gate: true
    inputs: { system: exec }
    include: tests/actions.yaml

  - name: grounded
    kind: judge
    subject: assistant
    judge: model
    env: [MOCK_URL]
    gate: true
    cases:
      - name: keeps-to-what-it-retrieved
        input: { prompt: When will my parcel arrive? }
        context: { from: subject }
        metrics: [faithfulness]
