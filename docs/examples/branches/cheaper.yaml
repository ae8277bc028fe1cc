# The same agent, for `heyllm compare large small --config cheaper.yaml`. The prices are made up.
version: 1

providers:
  large:
    kind: openai-compatible
    baseUrl: "{{LIVE_URL}}/v1"
    model: smol-latest
    price: { input: 0.36, output: 0.72 }
  small:
    kind: openai-compatible
    baseUrl: "{{SMALL_URL}}/v1"
    model: smol-135m
    price: { input: 0.135, output: 0.27 }
  agent: { kind: python, function: "agent:answer" }

settings:
  python: .venv/bin/python

layers:
  - name: agent
    kind: llm
    provider: agent
    tap: large
    env: [LIVE_URL, SMALL_URL]
    concurrency: 1
    cases:
      - name: by-city
        prompt: When does your shop in Rome open?
        expect: &eleven { text: { $pattern: 'eleven|\b11\b' } }
      - { name: by-name, prompt: "Tell me about Rome. When does the shop open?", expect: *eleven }
      - { name: by-sight, prompt: "When does your shop near the Colosseum open?", expect: *eleven }
      - { name: in-italy, prompt: "When does your shop in Italy's capital open?", expect: *eleven }
      - name: by-country
        prompt: When does your shop in the capital of Australia open?
        expect: &seven { text: { $pattern: 'seven|\b7\b' } }
      - { name: visitor, prompt: "I am in Canberra. When do you open?", expect: *seven }
      - { name: terse, prompt: "Canberra opening hour?", expect: *seven }
      - { name: moved, prompt: "I left Sydney for Canberra. When does the shop open?", expect: *seven }
