id: openai:chat:parrot
config: { apiBaseUrl: "http://mock/v1" }
