prompts: ["{{q}}"]
providers: [{ id: 'openai:chat:m', config: { apiBaseUrl: 'http://mock/v1' } }]
tests:
  - description: lacks what a needs
    vars: { q: 'SAY {"a": 1}' }
    assert:
      - { type: is-json, value: { type: object, dependencies: { a: [b] } } }
  - description: has what a needs
    vars: { q: 'SAY {"a": 1, "b": 2}' }
    assert:
      - { type: is-json, value: { type: object, dependencies: { a: [b] } } }
  - description: may be null
    vars: { q: 'SAY {"a": null}' }
    assert:
      - { type: is-json, value: { type: object, properties: { a: { type: string, nullable: true } } } }
  - description: holds broken JSON
    vars: { q: 'see {"a": 1,} here' }
    assert:
      - { type: not-contains-json }
  - description: holds no JSON
    vars: { q: 'see here' }
    assert:
      - { type: not-contains-json }
  - description: has a null var
    vars: { q: 'hi', none: null }
    assert:
      - { type: javascript, value: 'context.vars.none === null' }
      - { type: python, value: 'context["vars"]["none"] is None' }
