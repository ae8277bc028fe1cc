prompts: ["{{q}}"]
providers: [file://model.yaml]
tests: file://tests.csv
