prompts: ["{{q}}"]
providers: [file://model.yaml]
tests:
  - description: near
    vars: { q: "kitten" }
    assert:
      - { type: levenshtein, value: sitting }
  - description: too far
    vars: { q: "kitten" }
    assert:
      - { type: levenshtein, value: sitting, threshold: 2 }
  - description: at the limit
    vars: { q: "kitten" }
    assert:
      - { type: levenshtein, value: sitting, threshold: 3 }
  - description: most words shared
    vars: { q: "The cat sat on the mat." }
    assert:
      - { type: rouge-n, value: The cat sat on a mat. }
  - description: few words shared
    vars: { q: "A dog ran" }
    assert:
      - { type: rouge-n, value: The cat sat on a mat. }
  - description: close phrases
    vars: { q: "the cat sat on the mat today" }
    assert:
      - { type: bleu, value: the cat sat on the mat }
  - description: shuffled
    vars: { q: "mat the on sat cat the" }
    assert:
      - { type: bleu, value: the cat sat on the mat }
  - description: three words
    vars: { q: "a b c" }
    assert:
      - { type: word-count, value: 3 }
  - description: too many words
    vars: { q: "a b c" }
    assert:
      - { type: word-count, value: { max: 2 } }
  - description: enough words
    vars: { q: "a b c" }
    assert:
      - { type: word-count, value: { min: 2, max: 5 } }
