# This needs `pip install openai`, and no model or key:  heyllm run --calls frozen
# The frozen calls are those of `heyllm-mock mock.yaml --port 8099`.
providers:
  model: { kind: openai-compatible, baseUrl: "http://127.0.0.1:8099/v1", model: shop, apiKeyEnv: OPENAI_API_KEY }
  agent: { kind: python, function: "bot:answer" }
layers:
  - name: agent
    kind: llm
    provider: agent
    tap: model
    gate: true
    concurrency: 1
    cases:
      - name: looks-up-an-order
        prompt: Where is order 1042?
        expect:
          toolCalls: [{ name: find_order, args: { number: 1042 }, result: { arrives: Friday } }]
          text: Friday
      - name: cancels-an-order
        prompt: Please cancel order 1043.
        expect: { toolCalls: { $inOrder: [find_order, cancel] }, text: "Refunded: 45.00" }
      - name: greets-without-tools
        prompt: Hello
        expect: { modelCalls: { $length: 1 }, text: help }
