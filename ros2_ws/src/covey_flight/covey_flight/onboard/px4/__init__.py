"""What is particular to PX4: its streams, its arming checks, its events and its versions."""
