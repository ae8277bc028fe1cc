prompts: ["{{q}}"]
providers: [{ id: 'openai:chat:m', config: { apiBaseUrl: 'http://mock/v1' } }]
tests:
  - description: half a set is too little
    vars: { q: 'aa bb' }
    threshold: 0.8
    assert:
      - { type: contains, value: aa }
      - { type: assert-set, threshold: 0.5, assert: [{ type: contains, value: bb }, { type: contains, value: zz }] }
  - description: half a set is enough
    vars: { q: 'aa bb' }
    threshold: 0.5
    assert:
      - { type: contains, value: aa }
      - { type: assert-set, threshold: 0.5, assert: [{ type: contains, value: bb }, { type: contains, value: zz }] }
  - description: a set without a mark still scores
    vars: { q: 'aa' }
    threshold: 0.9
    assert:
      - { type: contains, value: aa }
      - { type: assert-set, threshold: 0, assert: [{ type: contains, value: bb }, { type: contains, value: zz }] }
  - description: a set without weight must hold
    vars: { q: 'aa' }
    assert:
      - { type: contains, value: aa }
      - { type: assert-set, weight: 0, assert: [{ type: contains, value: bb }, { type: contains, value: zz }] }
  - description: a negated script keeps its score
    vars: { q: 'aa' }
    threshold: 0.9
    assert:
      - { type: not-javascript, value: '0.3', threshold: 0.5 }
  - description: so does one in Python
    vars: { q: 'aa' }
    threshold: 0.9
    assert:
      - { type: not-python, value: '0.3', threshold: 0.5 }
  - description: a negated boolean scores 1
    vars: { q: 'aa' }
    threshold: 0.9
    assert:
      - { type: not-python, value: 'len(output) > 5' }
  - description: a result without a score
    vars: { q: 'aa' }
    threshold: 0.5
    assert:
      - { type: javascript, value: '({ pass: true, reason: output })' }
  - description: a mark out of reach
    vars: { q: 'aa' }
    assert:
      - { type: javascript, value: '1', threshold: 2 }
