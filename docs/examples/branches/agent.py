"""An agent on the OpenAI SDK: it picks a branch of a shop, looks it up, and answers."""

from openai import OpenAI

PICK = """Name the city that the customer means.
Reply with the name of the city only."""
ANSWER = """You answer for a bicycle shop in one short sentence.
Give the hour that the facts state."""
# A model that lacks the facts guesses nine or ten, so neither may be right.
BRANCHES = {"Rome": "The shop opens at eleven.", "Canberra": "The shop opens at seven."}
client = OpenAI()


def ask(system, question):
    messages = [{"role": "system", "content": system}, {"role": "user", "content": question}]
    done = client.chat.completions.create(
        model="smol-latest", messages=messages, max_tokens=200, temperature=0
    )
    return done.choices[0].message.content


def answer(request):
    question = request["messages"][-1]["content"]
    picked = ask(PICK, question)
    facts = [fact for city, fact in BRANCHES.items() if city in picked]
    return ask(ANSWER, f"Facts: {' '.join(facts) or 'none'}\n{question}")
