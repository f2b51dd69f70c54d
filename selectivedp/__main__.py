"""`python -m selectivedp`, which is how torchrun and accelerate start the command."""

from selectivedp.cli import main

main()
