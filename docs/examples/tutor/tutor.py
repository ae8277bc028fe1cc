"""A geography tutor on the OpenAI SDK. Its model samples, so no two runs are alike."""

from openai import OpenAI

SYSTEM = "You are a geography tutor. Answer in one short sentence."
client = OpenAI()


def answer(request):
    messages = [{"role": "system", "content": SYSTEM}, *request["messages"]]
    done = client.chat.completions.create(
        model="smol", messages=messages, max_tokens=16, temperature=1.1
    )
    return done.choices[0].message.content
