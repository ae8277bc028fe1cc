# yaml-language-server: $schema=../.heyllm/schema.json
kind: llm
cases:
  - name: looks-up-an-order
    prompt: Where is order 1042?
    expect:
      toolCalls: [{ name: find_order, args: { number: 1042 } }]
      text: Friday

  - name: admits-an-unknown-order
    prompt: Where is order 9999?
    expect:
      toolCalls: [find_order]
      text: cannot find

  - name: greets-in-one-call
    prompt: Hello
    expect:
      modelCalls: { $length: 1 }
      text: help
