prompts: ["{{q}}"]
providers: [file://model.yaml]
evaluateOptions: { repeat: 2 }
tests:
  - file://cases/*.yaml
  - file://cases/more.jsonl
