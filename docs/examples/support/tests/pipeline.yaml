kind: chain
cases:
  - name: refund-question
    cwd: ..
    input: { question: Can I get a REFUND? }
    stages:
      - name: retrieve
        run: exec:python3 -m assistant.pipeline retrieve
        golden: { article: refunds }
      - name: compose
        run: exec:python3 -m assistant.pipeline compose
        golden: { reply: Refunds are possible within 30 days. }
    expect: { json: { reply: { $contains: 30 days } } }
