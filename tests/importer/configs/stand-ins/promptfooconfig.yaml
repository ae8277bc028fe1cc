prompts: ["{{q}}"]
providers: [{ id: echo, transform: 'output.slice(2)' }]
tests:
  - description: its own provider loses the start
    vars: { q: 'A hi' }
    provider: { id: 'openai:chat:m', config: { apiBaseUrl: 'http://mock/v1' } }
    assert:
      - { type: contains, value: 'A hi' }
  - description: a fixed output keeps the rest
    vars: { q: 'x' }
    providerOutput: A hi
    assert:
      - { type: equals, value: hi }
  - description: a transform throws before latency
    vars: { q: 'A hi' }
    options: { transform: 'JSON.parse(output)' }
    assert:
      - { type: latency, threshold: 100000 }
