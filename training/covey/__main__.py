"""`python -m covey`, which is how torchrun starts it."""

from covey.commands.main import main

main()
