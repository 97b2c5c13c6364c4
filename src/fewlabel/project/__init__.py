"""The back end of the annotation page: a project's database, imports, exports and retraining."""
