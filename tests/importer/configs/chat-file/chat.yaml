- role: system
  content: "Be {{tone}}."
- role: user
  content: Hello
- role: assistant
  content: Hi
- role: user
  content: "And {{q}}"
