kind: dispatch
cases:
  - name: guests-cannot-open-a-ticket
    module: ../assistant/screen.py
    initialState: { signedIn: false, panel: null }
    calls: [{ name: open_ticket, args: { subject: Help } }]
    expect: { state: { panel: null }, effects: [] }
