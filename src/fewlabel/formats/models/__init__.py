"""Readers and writers for the bytes of model files: fewlabel's, CRF++'s and CRFsuite's."""
