prompts: ["Ask: {{q}}"]
providers:
  - { id: "file://bot.py", config: { mark: "!" } }
  - { id: "file://bot.cjs", config: { mark: "?" } }
  - "exec: sh bot.sh"
tests:
  - description: gets the prompt
    vars: { q: "hi" }
    assert:
      - { type: contains, value: 'Ask: hi' }
  - description: gets config and vars
    vars: { q: "hi" }
    assert:
      - { type: contains, value: 'hi!hi' }
  - description: asks back
    vars: { q: "hi" }
    assert:
      - { type: contains, value: 'hi?hi' }
  - description: tells of its tools
    vars: { q: "hi" }
    assert:
      - { type: javascript, value: "context.metadata.tools.includes('search')" }
      - { type: python, value: "context['providerResponse']['metadata']['tools'] == ['search']" }
