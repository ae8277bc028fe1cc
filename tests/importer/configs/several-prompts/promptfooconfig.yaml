prompts:
  - "Translate {{word}}"
  - { label: polite, raw: "Please translate {{word}}" }
  - file://two.txt
providers: [file://model.yaml]
tests:
  - description: polite
    vars: { word: cat }
    assert: [{ type: contains, value: Please }]
  - description: only one prompt
    prompts: [polite]
    vars: { word: dog }
    assert: [{ type: contains, value: Please translate dog }]
