# One case of each kind, and of each thing that a release stores.
version: 1
providers:
  bot: { kind: openai-compatible, baseUrl: "{{MODEL_URL}}", model: small, retries: 0 }
  other: { kind: anthropic, baseUrl: "{{MODEL_URL}}", model: large, retries: 0 }
  grader: { kind: openai-compatible, baseUrl: "{{MODEL_URL}}", model: grader, retries: 0 }
profiles:
  private:
    settings: { changedOnly: { cacheOutputs: false } }
layers:
  - name: files
    kind: static
    cases:
      - { name: clean, description: No merge marks., file: prompt.md, forbid: "^<<<<<<<" }
      - { name: later, skip: not yet, note: A note., source: a ticket, file: none.md }
  - name: commands
    kind: exec
    cases:
      - { name: slow, command: echo ran, fingerprint: cat prompt.md, expect: { stdout: ran } }
  - name: reducer
    kind: dispatch
    cases:
      - name: opens
        module: shop.py
        calls: [{ name: find_order, args: { number: 7 } }]
        expect: { state: { seen: find_order } }
  - name: stages
    kind: chain
    cases:
      - name: echoes
        input: { q: hello }
        stages: [{ name: copy, run: "exec:cat", golden: { q: hello } }]
        expect: { json: { q: hello } }
  - name: api
    kind: http
    app: shop:app
    env: [MODEL_URL]
    judge: grader
    gate: false
    cases:
      - { name: login, request: { url: /login }, save: { order: json.order } }
      - name: answers
        request: { url: /chat, json: { message: "Order {{order}}?" } }
        expect: { status: 200, satisfies: It apologises. }
  - name: talk
    kind: scenario
    app: shop:app
    cases:
      - name: two-turns
        request: { url: /chat }
        replyPath: reply
        turns: [{ user: Hello }, { user: Again, expect: { text: Sorry } }]
  - name: replies
    kind: llm
    provider: bot
    judge: grader
    env: [MODEL_URL]
    cases:
      - name: capital
        tags: [smoke]
        system: file:prompt.md
        prompt: What is the capital of France?
        params: { temperature: 0 }
        repeat: 2
        expect: { text: Paris }
      - name: lookup
        conversation:
          - user: Where is order 7?
            expect: { toolCalled: find_order }
          - user: Thanks.
            expect: { satisfies: It is polite. }
        tools: [{ name: find_order, parameters: { type: object } }]
        toolResponses: { find_order: { status: shipped } }
        dispatch: { module: shop.py, expect: { state: { seen: find_order } } }
      - name: history
        messages: [{ user: Hello }, { assistant: Hi }, { user: The capital of France? }]
        expect: { text: { $notContains: Lyon }, satisfies: It names a city. }
      - name: rows
        provider: [bot, other]
        dataset: rows.csv
        prompt: "{{question}}"
        expect: { text: "{{answer}}" }
  - name: tone
    kind: judge
    subject: bot
    judge: grader
    env: [MODEL_URL]
    cases:
      - name: live
        input: { system: file:prompt.md, prompt: My order is late. }
        context: Orders take two days.
        rubric: [{ id: kind, question: Is it kind? }]
        metrics: [faithfulness]
      - name: written
        question: Is it late?
        output: Sorry, it is.
        rubric: [{ id: kind, question: Is it kind? }]
  - name: whole-talk
    kind: conversation
    app: shop:app
    judge: grader
    env: [MODEL_URL]
    cases:
      - name: stays-kind
        request: { url: /chat }
        replyPath: reply
        turns: [{ user: Hello }, { user: Again }]
        rubric: [{ id: kind, question: Is it kind? }]
