prompts: ["file://make.py:chat", file://make.cjs]
providers: [file://model.yaml]
tests:
  - description: from python
    vars: { q: "it's $HOME" }
    assert:
      - { type: equals, value: "py it's $HOME" }
