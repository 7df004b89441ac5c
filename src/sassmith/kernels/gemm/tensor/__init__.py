"""The product on tensor cores. Read `halves` for the arithmetic, and then `product`."""
