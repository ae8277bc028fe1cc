# A scripted model that needs no key. Start it with:  heyllm mock toy_model.yaml --port 8099
# The first rule that fits gives the answer. Delete this file once heyllm.yaml names a real model.
rules:
  - { when: { toolResults: Friday }, reply: It arrives on Friday. }
  - { when: { toolResults: Monday }, reply: It arrives on Monday. }
  - { when: { toolResults: "null" }, reply: I cannot find that order. }

  # Without its instruction, or in the mode "lazy", it guesses instead of looking.
  - { when: { user: order, system: { $notContains: Look an order up } }, reply: It is on its way. }
  - { when: { user: order, mode: lazy }, reply: It is on its way. }

  - { when: { user: "1042" }, toolCalls: [{ name: find_order, args: { number: 1042 } }] }
  - { when: { user: "1043" }, toolCalls: [{ name: find_order, args: { number: 1043 } }] }
  - { when: { user: "9999" }, toolCalls: [{ name: find_order, args: { number: 9999 } }] }
  - { reply: "Hello! How can I help?" }
