rules:
  - when: { model: grader }
    reply: >-
      {"reasoning": "It does.", "scores": {"kind": 9, "satisfies-1": true,
      "turn-2-satisfies-1": true, "claim-1": true}}
  - { when: { system: Say Lyon }, reply: Lyon. }
  - { when: { user: France }, reply: Paris. }
  - { when: { toolResults: shipped }, reply: It has shipped. }
  - when: { user: order 7 }
    reply: Let me look.
    toolCalls: [{ name: find_order, args: { number: 7 } }]
  - reply: Sorry for the wait.
