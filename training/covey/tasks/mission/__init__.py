"""What every mission is built on: its rules, what its vehicles know, and the world that they fly in."""
