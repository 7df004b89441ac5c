"""`python -m sassmith`."""

from sassmith.cli import main

if __name__ == "__main__":
    main()
