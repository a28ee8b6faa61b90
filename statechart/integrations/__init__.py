"""Thin layers on the store. Import the one you need; most need an extra."""
