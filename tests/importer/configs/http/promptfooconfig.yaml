prompts: ["Ask: {{q}}"]
providers:
  - id: http
    label: described
    config:
      url: "http://mock/app"
      method: POST
      headers: { Content-Type: application/json }
      body: { q: "{{prompt}}", user: "{{q}}" }
      transformResponse: json.answer.text
  - id: http
    label: in-code
    config:
      url: "http://mock/app/other"
      method: POST
      headers: { Content-Type: application/json }
      body: { q: "{{q | upper}}" }
      transformResponse: "json.answer.words.join('-')"
tests:
  - description: with the prompt
    vars: { q: "say \"a\"" }
    assert:
      - { type: equals, value: 'Ask: say "a"' }
  - description: joined
    vars: { q: "a b" }
    assert:
      - { type: contains, value: A-B }
