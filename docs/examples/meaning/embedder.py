"""Embeddings from a small model on this machine. It needs torch and transformers."""

import torch
from transformers import AutoModel, AutoTokenizer

NAME = "sentence-transformers/all-MiniLM-L6-v2"
TOKENIZER, MODEL = AutoTokenizer.from_pretrained(NAME), AutoModel.from_pretrained(NAME)


def embed(texts):
    batch = TOKENIZER(texts, padding=True, truncation=True, return_tensors="pt")
    with torch.no_grad():
        tokens = MODEL(**batch).last_hidden_state
    mask = batch["attention_mask"].unsqueeze(-1)
    return (tokens * mask).sum(1) / mask.sum(1)
