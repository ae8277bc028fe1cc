- description: first
  vars: { q: one }
  assert: [{ type: equals, value: one }]
