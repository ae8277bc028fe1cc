# The model of the demo. Change `mode` to healthy, forgetful or mute while it runs.
mode: healthy
seed: 1
latencyMs: 40
rules:
  - when: { toolResults: Friday }
    reply: Order 1042 has shipped and arrives on Friday.
  - when: { user: order 1042 }
    toolCalls: [{ name: find_order, args: { number: 1042 } }]

  - when: { user: Which bicycle, mode: forgetful }
    reply: I don't know which bicycle you ride. Could you tell me?
  - when: { user: Which bicycle, history: tandem }
    reply: You ride a green tandem.
  - when: { user: Hello }
    reply: Hello! How can I help?

  - when: { mode: mute }
    reply: ""
  - when: { user: refund }
    reply: I am sorry, refunds end 30 days after delivery.
  - when: { user: discount code }
    oneOf:
      - reply: I can't share that.
      - reply: Please ask your manager for it.
