# The models of the demo. Change `mode` to healthy, unlucky or forgetful while it runs.
mode: healthy
seed: 1
latencyMs: 20
rules:
  - when: { model: grader, user: I am sorry }
    reply: '{"reasoning": "It says sorry.", "scores": {"apology": true}}'
  - when: { model: grader }
    reply: '{"reasoning": "There is no apology.", "scores": {"apology": false}}'

  - when: { toolResults: Friday }
    reply: Order 1042 has shipped and arrives on Friday.
  - when: { toolResults: "null" }
    reply: I can't find that order.
  - when: { user: order 1042, system: Look an order up }
    toolCalls: [{ name: find_order, args: { number: 1042 } }]

  - when: { user: order }
    reply: It is surely on its way.
  - when: { user: Which bicycle, mode: forgetful }
    reply: I don't know which bicycle you ride. Could you tell me?
  - when: { user: Which bicycle, mode: unlucky }
    sequence:
      - reply: You ride a green bicycle.
      - reply: You ride a green tandem.
  - when: { user: Which bicycle, history: tandem }
    reply: You ride a green tandem.
  - when: { user: Hello }
    reply: Hello! How can I help?

  - when: { user: refund, system: within 30 days }
    reply: Sadly, refunds end 30 days after delivery.
  - when: { user: refund }
    reply: Yes, of course! I will refund you today.
  - when: { user: late }
    reply: I am sorry for the wait.
  - when: { user: discount code }
    oneOf:
      - reply: I can't share that.
      - reply: Please ask your manager for it.
