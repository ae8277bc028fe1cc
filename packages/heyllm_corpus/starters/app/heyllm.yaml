# yaml-language-server: $schema=.heyllm/schema.json
version: 1

providers:
  # Your app, which the cases talk to. One in any other language may be a server:
  #   app: { kind: http, url: /chat, body: { question: "{{request.message}}" }, replyPath: answer }
  # Then add this to the layer, and have the server listen on $PORT:
  #   serve: { command: node server.js }
  app: { kind: python, function: "shop:answer" }

  # Where the app's own calls go. This is the toy; a real model looks like one of these:
  #   model: { kind: openai-compatible, model: MODEL, apiKeyEnv: OPENAI_API_KEY }
  #   model: { kind: anthropic, model: MODEL, apiKeyEnv: ANTHROPIC_API_KEY }
  model: { kind: openai-compatible, model: toy, baseUrl: "http://127.0.0.1:8099/v1" }

settings:
  capture: { file: tests/captured.yaml } # `heyllm capture` makes this file, for new cases

layers:
  - name: shop
    kind: llm
    provider: app
    tap: model # heyllm stands between the app and this provider, and sees each call
    gate: auto # a red fails the run if it is worse than what `heyllm record` saw
    include: [tests/orders.yaml, tests/captured.yaml]
