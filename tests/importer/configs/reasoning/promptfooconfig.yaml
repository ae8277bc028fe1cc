prompts: ["{{q}}"]
providers:
  - { id: 'openai:chat:m', config: { apiBaseUrl: 'http://mock/v1' } }
  - echo
tests:
  - description: keeps it to itself
    vars: { q: '<think>the code is 7</think>No.' }
    assert:
      - { type: not-contains, value: code }
  - description: is JSON after a thought
    vars: { q: '<think>Hm.</think>{"a": 1}' }
    assert:
      - { type: is-json }
  - description: shows its work
    vars: { q: '<reasoning>2 and 2</reasoning>4' }
    assert:
      - { type: regex, value: '<reasoning>.+</reasoning>' }
