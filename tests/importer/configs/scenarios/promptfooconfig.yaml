prompts: ["{{language}}: {{word}}"]
providers: [file://model.yaml]
scenarios:
  - config:
      - vars: { language: French, wanted: French }
      - vars: { language: German, wanted: Dutch }
    tests:
      - description: names the language
        vars: { word: cat }
        assert: [{ type: contains, value: "{{wanted}}" }]
