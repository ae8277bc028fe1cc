kind: http
cases:
  - name: rejects-an-empty-message
    request: { url: /chat, json: { message: "" } }
    expect: { status: 400, json: { error: say something } }
