"""The interfaces of CRF++ and CRFsuite, as thin shells over the engine."""
