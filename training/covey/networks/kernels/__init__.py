"""CPU kernels that give torch's results sooner, and hand every other case back to torch."""
