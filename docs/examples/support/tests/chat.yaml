kind: scenario
cases:
  - name: understands-a-follow-up
    request: { url: /chat }
    replyPath: reply
    turns:
      - user: I want to return my order.
        expect: { text: Refunds }
      - user: How long do I have?
        expect: { text: 30 days }
