"""The byte layouts of model files: fewlabel's, CRF++'s and CRFsuite's."""
