# Three answers, of which only the first is right. scripts/live shows what real embeddings make of them.
version: 1

providers:
  parrot: { kind: command, command: sed, args: ["1d"] }
  minilm: { kind: python, function: embedder:embed }

settings:
  python: .venv/bin/python

layers:
  - name: meaning
    kind: llm
    provider: parrot
    embedder: minilm
    cases:
      - name: refund
        dataset: answers.csv
        prompt: "{{answer}}"
        expect:
          similarTo: { text: Bikes can be returned for a refund within 30 days., min: 0.6 }
