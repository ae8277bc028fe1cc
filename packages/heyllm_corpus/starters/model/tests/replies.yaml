# yaml-language-server: $schema=../.heyllm/schema.json
kind: llm
cases:
  - name: states-the-refund-limit
    description: A late request is told the limit, and is promised nothing.
    system: file:../prompts/support.md
    prompt: It came three months ago. Can I get a refund?
    expect:
      text: { $contains: 30 days, $notPattern: "of course", $flags: i }

  - name: answers
    description: One case for each row of the dataset.
    dataset: questions.csv
    system: file:../prompts/support.md
    prompt: "{{question}}"
    expect:
      text: "{{answer}}"
