"""Text at the edges: decoding it, JSON, showing it to people, and keeping secrets out."""
