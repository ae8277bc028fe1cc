kind: llm
cases:
  - name: a-complaint-really-opens-the-ticket-panel
    system: exec:python3 -m assistant.prompt
    tools:
      - name: open_ticket
        description: Hands a complaint to the staff.
        parameters: { type: object, properties: { subject: { type: string } } }
    toolResponses: { open_ticket: { id: T-1 } }
    dispatch:
      module: ../assistant/screen.py
      initialState: { signedIn: true, panel: null, bubbles: [] }
      fold: [toolCalls, text]
      expect: { effects: [{ type: notify-staff }] }
    conversation:
      - user: Hello
        expect: { state: { panel: null } }
      - user: My order never came.
        expect: { state: { panel: ticket, bubbles: { $contains: T-1 } } }
