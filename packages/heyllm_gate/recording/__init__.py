"""`heyllm record`: chooses the cases, measures them, shows what got worse, and writes."""
