prompts: ["{{said}}"]
providers:
  - id: http
    label: endpoint
    config:
      url: "http://mock/app"
      method: POST
      headers: { Content-Type: application/json }
      body: { q: "{{prompt}}" }
    transform: output.answer
  - { id: "file://app.py", label: function }
defaultTest:
  vars: { query: Where? }
  options:
    provider: { id: "openai:chat:grader", config: { apiBaseUrl: "http://mock/v1" } }
tests:
  - description: the endpoint's sources hold it
    providers: [endpoint]
    vars: { said: "<<paris>> ((rome)) ((paris)) <<oslo>>" }
    options: { transform: "output.words[0]" }
    assert:
      - { type: equals, value: "<<paris>>" }
      - { type: context-faithfulness, contextTransform: "output.words.slice(1, 3)" }
  - description: the endpoint's sources lack it
    providers: [endpoint]
    vars: { said: "<<paris>> ((rome))" }
    options: { transform: "output.words[0]" }
    assert:
      - { type: context-faithfulness, contextTransform: "output.words.slice(1, 3)" }
  - description: faithful, but another check fails
    providers: [endpoint]
    vars: { said: "<<paris>> ((paris))" }
    options: { transform: "output.words[0]" }
    assert:
      - { type: equals, value: "<<rome>>" }
      - { type: context-faithfulness, contextTransform: "output.words.slice(1, 3)" }
  - description: the metadata holds it
    providers: [function]
    vars: { said: "<<paris>> ((paris))", context: "((rome))" }
    assert:
      - { type: context-faithfulness, contextTransform: "context.metadata.sources.join(' ')" }
  - description: only the var holds it
    providers: [function]
    vars: { said: "<<paris>> ((rome))", context: "((paris))" }
    assert:
      - { type: context-faithfulness, contextTransform: "context.metadata.sources.join(' ')" }
  - description: without a transform the var counts
    providers: [function]
    vars: { said: "<<paris>> ((rome))", context: "((paris))" }
    assert:
      - { type: context-faithfulness }
