"""A plain transcription of Appendix D, and random charts to compare the engine with it."""
