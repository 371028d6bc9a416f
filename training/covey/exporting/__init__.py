"""A trained network, or a user's own model, as a checked policy file."""
