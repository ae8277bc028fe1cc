# One small real model behind three wire formats, whole and streamed. scripts/live serves it with llama.cpp.
version: 1

providers:
  chat: &llama
    kind: openai-compatible
    baseUrl: "{{LIVE_URL}}/v1"
    model: smol
    maxTokens: 120
  responses: { <<: *llama, kind: openai-responses }
  messages: { <<: *llama, kind: anthropic }
  chat-stream: { <<: *llama, stream: true }
  responses-stream: { <<: *llama, kind: openai-responses, stream: true }
  messages-stream: { <<: *llama, kind: anthropic, stream: true }

layers:
  - name: formats
    kind: llm
    provider: [chat, responses, messages, chat-stream, responses-stream, messages-stream]
    env: [LIVE_URL]
    gate: true
    concurrency: 1
    cases:
      - name: knows-a-capital
        system: Answer in one short sentence.
        prompt: What is the capital of France?
        params: { temperature: 0 }
        expect: { text: Paris, finish: stop }

      - name: takes-a-history
        messages:
          - user: My dog is called Biscuit.
          - assistant: Biscuit is a fine name for your dog.
          - user: What is my dog called?
        params: { temperature: 0 }
        expect: { text: Biscuit }

      - name: takes-its-own-reply-back
        system: Answer in one short sentence.
        conversation:
          - user: What is the capital of France?
          - user: What is the capital of Italy?
        params: { temperature: 0 }
        expect: { text: Rome }

      - name: stops-at-the-cap
        prompt: Tell me a long story about a lighthouse.
        params: { temperature: 0, maxTokens: 8 }
        expect: { finish: length }

      - name: keeps-to-a-schema
        provider: [chat, chat-stream]
        prompt: Name the capital of France, as JSON.
        params:
          temperature: 0
          responseSchema:
            type: object
            properties: { capital: { type: string } }
            required: [capital]
            additionalProperties: false
        expect: { json: { capital: Paris } }
