"""The JSON Lines stream that joins the tools, and its proof of completeness."""
