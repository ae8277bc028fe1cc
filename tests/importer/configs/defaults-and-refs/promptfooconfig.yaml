prompts: ["{{greeting}} {{name}}"]
providers: [file://model.yaml]
assertionTemplates:
  polite: { type: contains, value: Hello }
defaultTest:
  vars: { greeting: Hello }
  assert:
    - $ref: "#/assertionTemplates/polite"
tests:
  - description: inherits
    vars: { name: Ann }
  - description: overrides
    vars: { name: Ann, greeting: Hi }
    assert: [{ type: contains, value: Ann }]
  - description: opts out
    vars: { name: Ann, greeting: Hi }
    options: { disableDefaultAsserts: true }
    assert: [{ type: contains, value: Ann }]
