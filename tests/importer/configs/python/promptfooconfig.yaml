prompts: ["{{q}}"]
providers: [file://model.yaml]
tests:
  - description: expression
    vars: { q: "abc" }
    assert:
      - { type: python, value: len(output) == 3 }
  - description: does not hold
    vars: { q: "abc" }
    assert:
      - { type: python, value: len(output) > 3 }
  - description: body
    vars: { q: "SAY {\"a\": 2}" }
    assert:
      - { type: python, value: "data = json.loads(output)\nreturn data['a'] == 2" }
  - description: a newline makes a body
    vars: { q: "abc" }
    assert:
      - { type: python, value: "len(output) == 3\n" }
  - description: score
    vars: { q: "abc" }
    assert:
      - { type: python, value: len(output) / 10, threshold: 0.3 }
  - description: result under its threshold
    vars: { q: "abc" }
    assert:
      - { type: python, value: "{'pass': len(output) > 0, 'score': 0.1, 'reason': 'ok'}", threshold: 0.5 }
  - description: as text
    vars: { q: "abc" }
    assert:
      - { type: python, value: "str(len(output) == 3)" }
  - description: raises under not
    vars: { q: "abc" }
    assert:
      - { type: not-python, value: int(output) > 1 }
  - description: vars
    vars: { q: "abc" }
    assert:
      - { type: python, value: "context['vars']['q'] == output" }
