"""From an SCXML document to the model that the engine runs."""
