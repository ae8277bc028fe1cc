rules:
  - { when: { toolResults: T-1 }, reply: I have opened ticket T-1. }
  - when: { user: never came }
    toolCalls: [{ name: open_ticket, args: { subject: Missing order } }]
  - reply: Hello! How can I help?
