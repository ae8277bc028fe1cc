prompts: [file://prompts/ask.md, prompts/brief.txt]
providers: [file://model.yaml]
tests:
  - description: rules
    vars: { question: 'Is "{{thing}}" free?', thing: shipping, notes: file://notes.txt }
    assert: [{ type: contains, value: '"shipping" free' }, { type: contains, value: Closed on Sunday }]
  - description: a var that is missing
    vars: { question: Hours? }
    assert: [{ type: contains, value: Hours }, { type: not-contains, value: notes }]
