"""Prints the system prompt, so that tests send the one that ships."""

from assistant.pipeline import ARTICLES

if __name__ == "__main__":
    print("You are a shop's support assistant. Open a ticket for any complaint.")
    for name, article in ARTICLES.items():
        print(f"- {name}: {article['text']}")
