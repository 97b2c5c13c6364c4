"""The table of file formats, and telling which one a file is in."""

JSON_FORMATS = ("jsonl", "doccano", "prodigy", "label-studio")
DOCUMENT_FORMATS = (*JSON_FORMATS, "brat", "text", "table", "xlsx", "docx", "pdf")
COLUMN_ENDINGS = (".conll", ".conllu")
