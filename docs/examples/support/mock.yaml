rules:
  # As a judge, it finds a claim supported if the context has it word for word.
  - when: { user: { $pattern: '\[CONTEXT\]\n.*\n(.+)\n[^]*claim 1: \1\n' } }
    reply: '{"reasoning": "The context says so.", "scores": {"claim-1": true}}'
  - when: { user: "[CONTEXT]" }
    reply: '{"reasoning": "The context does not say so.", "scores": {"claim-1": false}}'
  - { when: { toolResults: T-1 }, reply: I have opened ticket T-1. }
  - when: { user: never came }
    toolCalls: [{ name: open_ticket, args: { subject: Missing order } }]
  - reply: Hello! How can I help?
