prompts: [file://chat.json, file://chat.yaml]
providers: [file://model.yaml]
tests:
  - description: quotes and lines
    vars: { tone: kind, q: "Say \"hi\"\nnow" }
    assert: [{ type: equals, value: "Say \"hi\"\nnow" }]
