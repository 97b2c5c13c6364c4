"""Drop-in replacements for the interfaces of CRF++, python-crfsuite and sklearn-crfsuite."""
