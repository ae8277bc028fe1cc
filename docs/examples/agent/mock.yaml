rules:
  - { when: { toolResults: cancelled }, reply: I have cancelled it. }
  - when: { user: cancel, toolResults: arrives }
    toolCalls: [{ name: cancel, args: { number: 1043 } }]
  - { when: { toolResults: Friday }, reply: It arrives on Friday. }
  - { when: { user: "1042" }, toolCalls: [{ name: find_order, args: { number: 1042 } }] }
  - { when: { user: "1043" }, toolCalls: [{ name: find_order, args: { number: 1043 } }] }
  - { reply: "Hello! How can I help?" }
