"""Many seeds and settings, trained on this machine or on a Ray cluster."""
