prompts: ["{{q}}"]
providers:
  - id: openai:chat:parrot
    config:
      apiBaseUrl: "http://mock/v1"
      tools:
        - type: function
          function:
            name: weather
            description: The weather in a city.
            parameters: { type: object, required: [city], properties: { city: { type: string } } }
tests:
  - description: valid call
    vars: { q: "CALL weather {\"city\":\"Oslo\"}" }
    assert:
      - { type: is-valid-openai-tools-call }
  - description: invalid call
    vars: { q: "CALL weather {\"city\":1}" }
    assert:
      - { type: is-valid-openai-tools-call }
  - description: no call
    vars: { q: "hi" }
    assert:
      - { type: is-valid-openai-tools-call }
  - description: as a list
    vars: { q: "CALL weather {\"city\":\"Oslo\"}" }
    assert:
      - { type: javascript, value: "JSON.parse(output[0].function.arguments).city === 'Oslo'" }
  - description: as text
    vars: { q: "CALL weather {\"city\":\"Oslo\"}" }
    assert:
      - { type: contains, value: Oslo }
  - description: forbidden in the call
    vars: { q: "CALL weather {\"city\":\"Oslo\"}" }
    assert:
      - { type: not-contains, value: weather }
  - description: plain reply
    vars: { q: "hi" }
    assert:
      - { type: equals, value: hi }
  - description: ends in calls
    vars: { q: "CALL weather {\"city\":\"Oslo\"}" }
    assert:
      - { type: finish-reason, value: tool_calls }
