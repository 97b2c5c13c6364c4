"""Formats of annotated documents: JSON from fewlabel and other tools, brat, TREC and projects."""
