prompts: ["{{q}}"]
providers: [file://model.yaml]
tests:
  - description: expression
    vars: { q: "abc" }
    assert:
      - { type: javascript, value: output.length === 3 }
  - description: does not hold
    vars: { q: "abc" }
    assert:
      - { type: javascript, value: output.length > 3 }
  - description: declarations
    vars: { q: "SAY {\"a\": 2}" }
    assert:
      - { type: javascript, value: 'const o = JSON.parse(output); o.a === 2' }
  - description: body
    vars: { q: "abc" }
    assert:
      - { type: javascript, value: "const n = output.length;\nreturn n === 3;" }
  - description: body without return
    vars: { q: "abc" }
    assert:
      - { type: javascript, value: "const n = 1;\nn === 1;" }
  - description: score above zero
    vars: { q: "abc" }
    assert:
      - { type: javascript, value: output.length / 100 }
  - description: score under its threshold
    vars: { q: "abc" }
    assert:
      - { type: javascript, value: output.length / 10, threshold: 0.5 }
  - description: large score
    vars: { q: "abc" }
    assert:
      - { type: javascript, value: output.length, threshold: 2 }
  - description: result
    vars: { q: "abc" }
    assert:
      - { type: javascript, value: "({pass: true, score: 0.1, reason: 'ok'})", threshold: 0.5 }
  - description: throws
    vars: { q: "abc" }
    assert:
      - { type: javascript, value: JSON.parse(output).a }
  - description: throws under not
    vars: { q: "abc" }
    assert:
      - { type: not-javascript, value: JSON.parse(output).a }
  - description: negated
    vars: { q: "abc" }
    assert:
      - { type: not-javascript, value: output === 'x' }
  - description: vars and prompt
    vars: { q: "abc" }
    assert:
      - { type: javascript, value: context.vars.q === output && context.prompt === output }
  - description: config
    vars: { q: "abc" }
    assert:
      - { type: javascript, value: output.length < context.config.most, config: { most: 4 } }
  - description: text is no verdict
    vars: { q: "abc" }
    assert:
      - { type: javascript, value: output }
  - description: filled from vars
    vars: { q: "abc" }
    assert:
      - { type: javascript, value: "output === '{{q}}'" }
  - description: metadata
    vars: { q: "abc" }
    metadata: { size: 3 }
    assert:
      - { type: javascript, value: context.test.metadata.size === output.length }
