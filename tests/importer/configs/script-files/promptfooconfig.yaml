prompts: ["{{q}}"]
providers: [file://model.yaml]
tests:
  - description: default export
    vars: { q: "abc" }
    assert:
      - { type: javascript, value: file://checks/short.cjs }
  - description: default export fails
    vars: { q: "abcdef" }
    assert:
      - { type: javascript, value: file://checks/short.cjs }
  - description: named and async
    vars: { q: "ABC" }
    assert:
      - { type: javascript, value: "file://checks/named.mjs:isLoud" }
  - description: named fails
    vars: { q: "abc" }
    assert:
      - { type: javascript, value: "file://checks/named.mjs:isLoud" }
  - description: get_assert
    vars: { q: "abc" }
    assert:
      - { type: python, value: file://checks/rules.py }
  - description: named function
    vars: { q: "abc" }
    assert:
      - { type: python, value: "file://checks/rules.py:is_long", config: { least: 5 } }
