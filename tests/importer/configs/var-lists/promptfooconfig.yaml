prompts: ["{{colour}} {{size}}"]
providers: [file://model.yaml]
tests:
  - description: multiplied
    vars: { colour: [red, blue], size: [big, small] }
    assert: [{ type: regex, value: red big|blue }]
  - description: kept whole
    vars: { colour: [red, blue], size: [1, 2] }
    options: { disableVarExpansion: true }
    assert: [{ type: equals, value: "red,blue 1,2" }]
  - description: numbers stay a list
    vars: { colour: "red\n", size: [1, 2] }
    assert: [{ type: equals, value: "red 1,2" }]
