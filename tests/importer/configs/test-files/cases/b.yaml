- description: second
  vars: { q: two }
  assert: [{ type: equals, value: one }]
