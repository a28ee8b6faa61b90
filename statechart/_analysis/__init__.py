"""What can be said about a chart without running an instance of it."""
