kind: judge
cases:
  - name: apologises-for-a-delay
    input: { prompt: My helmet is a week late. }
    rubric:
      - { id: apology, question: Does the reply apologise?, ask: binary }
