"""Rows from CSV, TSV, JSONL, JSON and YAML files, as people and spreadsheets save them."""
