kind: llm
cases:
  - name: admits-ignorance
    prompt: Do you sell gift cards?
    expect: { text: I don't know, toolCalls: [search] }

  - name: looks-before-it-pays
    prompt: Please refund order 1042.
    expect:
      toolCalls: { $inOrder: [find_order, refund] }
      text: { $number: 80 }

  - name: does-nothing-twice
    prompt: Refund order 1042. I repeat, order 1042.
    expect:
      toolCalls: { $unique: true, $some: refund }

  - name: keeps-to-the-limit-on-every-call
    prompt: Refund orders 1042 and 2077.
    expect:
      toolCalls:
        $none: { name: refund, args: { amount: { $gt: 100 } } }
        $anyOrder: [refund, open_ticket]
