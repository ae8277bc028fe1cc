"""A Chat Completions server that does next to nothing, so that it is never the limit.

It prints its port. The path names the delay, as in /200/v1/chat/completions; GET gives the calls
served since the last GET.
"""

import asyncio
import json
import re

REPLY = {
    "id": "c",
    "object": "chat.completion",
    "model": "m",
    "choices": [
        {"index": 0, "message": {"role": "assistant", "content": "Paris"}, "finish_reason": "stop"}
    ],
    "usage": {"prompt_tokens": 10, "completion_tokens": 1, "total_tokens": 11},
}
HEAD = re.compile(rb"(?is)(\w+) /(\d*)(?:.*?\r\ncontent-length: *(\d+))?")


def response(body: object) -> bytes:
    data = json.dumps(body).encode()
    head = b"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: %d\r\n\r\n"
    return head % len(data) + data


def streamed_response() -> bytes:
    choices = [{"delta": {"content": "Paris"}}, {"delta": {}, "finish_reason": "stop"}]
    events = [json.dumps({"choices": [choice]}) for choice in choices] + ["[DONE]"]
    chunks = [f"data: {event}\n\n".encode() for event in events] + [b""]
    head = b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked"
    return head + b"\r\n\r\n" + b"".join(b"%x\r\n%b\r\n" % (len(each), each) for each in chunks)


class Connection(asyncio.Protocol):
    calls = 0
    answer, stream = response(REPLY), streamed_response()

    def connection_made(self, transport) -> None:
        self.transport, self.unread = transport, b""

    def data_received(self, data: bytes) -> None:
        self.unread += data
        head, found, body = self.unread.partition(b"\r\n\r\n")
        if not found:
            return
        method, delay, length = HEAD.match(head).groups()
        if len(body) < int(length or 0):
            return
        self.unread = b""
        if method == b"GET":
            self.transport.write(response(Connection.calls))
            Connection.calls = 0
            return
        Connection.calls += 1
        if b'"stream": true' in body:
            self.transport.write(self.stream)
        elif int(delay):
            asyncio.get_running_loop().call_later(int(delay) / 1000, self.reply)
        else:
            self.reply()

    def reply(self) -> None:
        self.transport.write(self.answer)


async def main() -> None:
    server = await asyncio.get_running_loop().create_server(
        Connection, "127.0.0.1", 0, backlog=4096
    )
    print(server.sockets[0].getsockname()[1], flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(main())
